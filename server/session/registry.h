// All the sessions of one daemon: finding them, making them, and pausing them at its end.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "server/session/session.h"

namespace snapvm::server {

// What new sessions are made from.
struct Birth {
  const PinnedSnapshot& snapshot;
  std::vector<std::string> names;  // Claimed.
  // All that the sessions have in common: image, settings, origin and labels.
  v1::Session model;
  StepIntent intent;
  // More for the commit that puts each on record, after its first step. Optional.
  Session::Edit edit;
};

// Only sessions that are running or in use are in memory. Thread-safe.
class Sessions {
 public:
  explicit Sessions(Context& context) : context_(context) {}

  Context& context() const { return context_; }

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
  StatusOr<std::vector<v1::Session>> Start(const Birth& birth);

  // For a session whose record has been erased: it is no longer found, even while it is in use.
  void Forget(const std::string& id);

  // All that run are among these.
  std::vector<std::shared_ptr<Session>> AllInMemory();

  // Throw-away copies do not count.
  uint64_t CountRunning();

  // Lets no more guests start, pauses all that run and ends all throw-away copies. One that cannot
  // be paused is ended, and the error says so.
  Status Shutdown();

 private:
  std::shared_ptr<Session> InMemory(const std::string& id);
  void Remember(const std::shared_ptr<Session>& session);
  StatusOr<std::shared_ptr<Session>> Load(const std::string& id);

  Context& context_;

  // Shared while new sessions are put on record, so that Shutdown sees them all.
  std::shared_mutex births_;

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Session>> in_memory_;
  size_t sweep_size_ = 0;
};

}  // namespace snapvm::server
