// A new session is nobody else's to touch until it is on record.

#include "server/core/validation.h"
#include "server/images/boots.h"
#include "server/images/images.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/registry.h"
#include "tests/guest/settings.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

TEST(NewSessionTest, TheMemoryWatchCannotPauseOneBeforeItsFirstCommit) {
  const auto daemon = OpenHome(vmm::OpenQemu(QemuOptions()).value());
  Database& db = daemon->db;
  SessionRegistry& sessions = daemon->sessions;
  ASSERT_OK_AND_ASSIGN(const records::Image image, FindImage(db, Caller(), "busybox"));
  v1::Machine machine;
  machine.set_memory_bytes(256 * kMiB);
  ASSERT_OK_AND_ASSIGN(machine, ResolveMachine(machine, image.info()));
  ASSERT_OK_AND_ASSIGN(const LockedSnapshot booted,
                       BootedSnapshot(db, daemon->launcher, image, machine));

  // While the second is being put on record, memory runs short, and then the call fails.
  std::string first_id;
  const auto meddle = [&](SessionChange& change) {
    if (first_id.empty()) {
      first_id = change.info().id();
      return OkStatus();
    }
    for (const auto& session : sessions.AllInMemory()) {
      session->lifecycle().PauseForMemory(/*only_if_idle=*/false).IgnoreError();
    }
    return absl::AbortedError("the second failed");
  };
  const Labels labels;
  const Request request;
  const StepIntent intent{v1::Step::CREATE, "", labels, request};
  EXPECT_TRUE(FailsWith(sessions.Start({booted, {"first", "second"}, {}, intent, meddle}),
                        "the second failed"));
  EXPECT_FALSE(db.catalog().Find(snapshot::kSessions, first_id).value().has_value());
}

}  // namespace
}  // namespace snapvm::server
