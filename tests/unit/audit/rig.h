// A daemon's records, written as its sessions write them but with no guests.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "audit/bundle.h"
#include "server/core/caller.h"
#include "server/daemon/daemon.h"
#include "server/helper/process.h"
#include "server/records/database.h"
#include "server/records/session_change.h"
#include "server/session/registry.h"
#include "tests/support/test_daemon.h"
#include "tests/support/testing.h"

namespace snapvm::server {

// Helpers that return no status end the test program if they fail.
class Rig {
 public:
  using SnapshotEdit = std::function<void(records::Snapshot&)>;

  Daemon& daemon() { return *daemon_; }
  Database& db() { return daemon_->db; }
  SessionRegistry& sessions() { return daemon_->sessions; }
  storage::Store& store() { return db().store(); }
  const std::string& home() const { return home_.path(); }

  // Stops the daemon and starts another, with `key_file_text` as its signing key if that is given.
  void Restart(const std::string& key_file_text = "");
  std::string key();

  // Each returns the session's id. A birth is one entry.
  std::string Create(const std::string& name, std::string id = snapshot::NewId(),
                     const SnapshotEdit& edit = nullptr);
  std::string CreateFrom(const std::string& snapshot_id, const std::string& name);
  std::string Fork(const std::string& parent, const std::string& name);

  // Runs a command, in two entries, and returns the id of the snapshot that it ends in.
  std::string Exec(const std::string& id, const std::string& output = "done\n",
                   const SnapshotEdit& edit = nullptr);

  void Remove(const std::string& id);
  void Change(const std::string& id, const std::function<void(SessionChange&)>& edit);
  records::Session Record(const std::string& id);
  std::string Head(const std::string& id) { return Record(id).info().record_head(); }

  // Behind the daemon's back.
  std::string Read(const std::string& key) { return store().Read(key).value().value(); }
  void Write(const storage::Batch& batch) { SNAPVM_CHECK(store().Commit(batch).ok()); }
  // All its records, and how many pages it has.
  std::string Fingerprint();

  v1::Verification Verify(const std::string& id, const v1::Trust& trust = {}, bool pages = false);
  StatusOr<std::string> Export(const std::string& id, bool without_forks = false,
                               bool without_image = false);
  StatusOr<v1::BundleImport> Import(const std::string& bundle, const v1::Trust& trust = {},
                                    const Caller& caller = Caller().Needing(Need::kRead));

 private:
  records::Blob Blob(std::string_view content);
  records::Snapshot NewSnapshot(const v1::Session& of, const SnapshotEdit& edit);
  std::string Begin(v1::Session info, v1::Step::Kind kind, const records::Snapshot& start);

  TempDirectory home_;
  std::unique_ptr<Daemon> daemon_ = OpenTestDaemon(home_.path()).value();
  std::shared_ptr<HelperLauncher> helpers_;
};

StatusOr<v1::Verification> VerifyFile(const std::string& bundle, const v1::Trust& trust = {});

v1::Trust Trusting(const std::string& key, const std::string& head = "");

::testing::AssertionResult Finds(const v1::Verification& verification, v1::Finding::Kind kind,
                                 uint64_t sequence, std::string_view text = "");
::testing::AssertionResult IsIntact(const v1::Verification& verification);

inline std::string KeyOf(std::string_view table, const std::string& id, uint64_t number) {
  return Cat(table, "/", snapshot::Key(id, number));
}

}  // namespace snapvm::server
