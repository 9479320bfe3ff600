// All the sessions of one daemon: finding them, making them, and pausing them at its end.
#pragma once

#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/core/caller.h"
#include "server/core/locks.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/record.h"
#include "server/session/session.h"

namespace snapvm::server {

// What new sessions are made from.
struct NewSessions {
  const LockedSnapshot& snapshot;
  std::vector<std::string> names;  // Reserved.
  // All that the sessions have in common: image, settings, origin and labels.
  v1::Session model;
  StepIntent intent;
  // More for the commit that puts each on record, after its first step. Optional.
  SessionRecord::Edit edit;
};

// Only sessions that are running or in use are in memory. Thread-safe.
class SessionRegistry {
 public:
  explicit SessionRegistry(const SessionDeps& deps) : deps_(deps), db_(deps.db) {}

  // By id or by name. A name that no live session has stands for the latest removed or imported
  // one that had it. Null if there is none that the caller sees. Every call finds its sessions
  // here, so that none can reach another's.
  StatusOr<std::shared_ptr<Session>> Lookup(const Caller& caller, const std::string& name_or_id);

  // The same, but SESSION_NOT_FOUND if there is none, and an error if the caller may not do to
  // it what its call needs.
  StatusOr<std::shared_ptr<Session>> Find(const Caller& caller, const std::string& name_or_id);

  // The session that `request` names or, for a retry, the one that the first call found.
  StatusOr<std::shared_ptr<Session>> Find(const std::string& name_or_id, const Request& request);

  // Without bringing it into memory.
  StatusOr<v1::Session> Describe(const std::string& id);

  // Starts a session for each name, and puts them on record together: all, or none.
  StatusOr<std::vector<v1::Session>> Start(const NewSessions& spec);

  // For a session whose record has been erased: it is no longer found, even while it is in use.
  void Forget(const std::string& id);

  // All that run are among these.
  std::vector<std::shared_ptr<Session>> AllInMemory();

  // Throw-away copies do not count.
  uint64_t CountRunning();

  // Once the daemon is stopping, which lets no more guests start: pauses all that run and ends all
  // throw-away copies. One that cannot be paused is ended, and the error says so.
  Status Shutdown();

 private:
  std::shared_ptr<Session> InMemory(const std::string& id);
  void Remember(const std::shared_ptr<Session>& session);
  StatusOr<std::shared_ptr<Session>> Load(const std::string& id);

  const SessionDeps deps_;
  Database& db_;

  // Locked shared while new sessions are put on record, so that Shutdown sees them all.
  LockTable starting_;

  Mutex mutex_;
  std::map<std::string, std::weak_ptr<Session>> in_memory_ ABSL_GUARDED_BY(mutex_);
  size_t sweep_size_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::server
