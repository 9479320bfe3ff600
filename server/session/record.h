// One session's record, and the one way to commit a change to it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "server/core/shutdown.h"
#include "server/net/connection_log.h"
#include "server/records/database.h"
#include "server/records/session_change.h"
#include "server/session/record_writer.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

// Thread-safe.
class SessionRecord {
 public:
  // Runs under the record's mutex, so it must not wait, or call the record or the GuestSlot.
  using Edit = std::function<Status(SessionChange&)>;

  struct CommitOptions {
    // Runs once the change is durable, and before anybody can see it. Also under the mutex.
    std::function<void()> then;
    // For the few things that a removed session's record still takes, such as a snapshot's expiry.
    bool allow_removed = false;
  };

  // What `network_log` has collected goes with each commit. `owner` returns the session that owns
  // this record, or null while that is being destroyed.
  SessionRecord(Database& db, RecordWriter& writer, const ShutdownFlag& shutdown,
                const v1::Jail& jail, net::ConnectionLog& network_log, records::Session record,
                std::function<std::shared_ptr<void>()> owner);

  const std::string& id() const { return id_; }
  const std::string& name() const { return name_; }
  // Whose shares and quota it takes: its owner, unless that is an admin.
  const std::string& tenant() const { return tenant_; }
  bool throw_away() const { return throw_away_; }

  // Keeps the whole session in memory, for work on another thread. Null while it is being
  // destroyed.
  std::shared_ptr<SessionRecord> Retain();

  v1::Session Describe() const;
  records::Session Get() const;

  // Applies `edit` to a copy, signs its events into the chain, and stores all of it in one synced
  // write. On failure nothing has changed.
  Status Commit(const Edit& edit, const CommitOptions& options);
  Status Commit(const Edit& edit) { return Commit(edit, CommitOptions()); }

  // For a guest that has gone although the store cannot say so: keeps, in memory only, what `edit`
  // does to the session's description.
  Status ApplyUnstored(const Edit& edit);

  // For a record that another daemon wrote, or that is given up to one. If this is still
  // `expected`, runs `store`, which writes `next` in its place. Otherwise SESSION_BUSY.
  Status Replace(const records::Session& expected, records::Session next,
                 const std::function<Status()>& store);

  // Counts what is stored outside a commit against the tenant's quota.
  void Charge(uint64_t bytes) const { writer_.Charge(tenant_, throw_away_, bytes); }

  // Returns when there is an event after `sequence`, or at the deadline.
  void AwaitEvent(uint64_t sequence, Deadline deadline, const vmm::Cancelled& cancelled) const;

  StatusOr<v1::Step> GetStep(uint64_t number) const;

  // A step once it has ended, or the error that it ended with.
  StatusOr<v1::Step> AwaitStep(uint64_t number, const vmm::Cancelled& cancelled = {}) const;

 private:
  Database& db_;
  RecordWriter& writer_;
  const ShutdownFlag& shutdown_;
  const v1::Jail& jail_;
  net::ConnectionLog& network_log_;
  const std::function<std::shared_ptr<void>()> owner_;
  const std::string id_;
  const std::string name_;
  const std::string tenant_;
  const bool throw_away_;

  mutable Mutex mutex_;  // Held across a commit.
  mutable std::condition_variable committed_;
  records::Session record_ ABSL_GUARDED_BY(mutex_);
};

// What a call fails with if the session is no longer as it had found it.
Status ChangedMeanwhile(const std::string& name);

}  // namespace snapvm::server
