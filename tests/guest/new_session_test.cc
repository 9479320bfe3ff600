// A new session is nobody else's to touch until it is on record.

#include "server/images/images.h"
#include "server/records/daemon_log.h"
#include "server/session/registry.h"
#include "tests/guest/settings.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

TEST(NewSessionTest, TheMemoryWatchCannotPauseOneBeforeItsFirstCommit) {
  const TempDirectory scratch;
  const std::string home = Setting("SNAPVM_TEST_HOME");
  const auto store = storage::Store::Open({home + "/store"}).value();
  snapshot::Volumes volumes(*store, 32 * kMiB);
  snapshot::Catalog catalog(*store);
  const auto vmm = vmm::OpenQemu(QemuOptions()).value();
  Context context{volumes, catalog, *vmm,          scratch.path(), std::chrono::minutes(2),
                  kMiB,    kGiB,    Capacity(8, 0)};
  ASSERT_OK_AND_ASSIGN(context.notary, OpenNotary(catalog, home));
  Sessions sessions(context);
  ASSERT_OK_AND_ASSIGN(const records::Image image, FindImage(context, "busybox"));
  v1::Machine machine;
  machine.set_memory_bytes(256 * kMiB);
  ASSERT_OK_AND_ASSIGN(machine, ResolveMachine(machine, image.info()));
  ASSERT_OK_AND_ASSIGN(const PinnedSnapshot booted, BootedSnapshot(context, image, machine));

  // While the second is being put on record, memory runs short, and then the call fails.
  std::string first_id;
  const auto meddle = [&](SessionChange& change) {
    if (first_id.empty()) {
      first_id = change.info().id();
      return OkStatus();
    }
    for (const auto& session : sessions.AllInMemory()) {
      session->PauseForMemory(/*only_if_idle=*/false).IgnoreError();
    }
    return absl::AbortedError("the second failed");
  };
  const Labels labels;
  const Request request;
  const StepIntent intent{v1::Step::CREATE, "", labels, request};
  EXPECT_TRUE(FailsWith(sessions.Start({booted, {"first", "second"}, {}, intent, meddle}),
                        "the second failed"));
  EXPECT_FALSE(catalog.Find(snapshot::kSessions, first_id).value().has_value());
}

}  // namespace
}  // namespace snapvm::server
