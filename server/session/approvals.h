// The requests that wait for an approver, in all sessions.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/shares.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/session/record.h"
#include "snapvm/v1/approval.pb.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

// What a session's policy puts before the approvers.
struct ApprovalRequest {
  // With its kind, subject, rule and details, and its requester unless that is the guest.
  v1::Approval approval;
  // The same for requests for the same thing.
  std::string key;
  Duration timeout;
  // Whether the policy still has no answer of its own.
  std::function<bool()> is_open;
  // Makes the request, or its end, durable.
  std::function<Status(const v1::Approval&)> record;
};

// Approvers see a request only once it is on record, and an approval takes effect only once that
// is. Thread-safe.
class Approvals {
 public:
  using Ended = std::function<void(const v1::Approval&)>;

  // Each request takes a thread of `thread_shares` from its tenant.
  Approvals(Threads& threads, Pool& thread_shares, const ShutdownFlag& shutdown)
      : threads_(threads), thread_shares_(thread_shares), shutdown_(shutdown) {}

  // Runs `ended` once, on another thread, unless the lease ends first. Connections to one place
  // share a request; all else has its own, so that one yes runs one command. NO_CAPACITY if too
  // many of the session's wait. Quick.
  StatusOr<Lease> Ask(const std::shared_ptr<SessionRecord>& session, ApprovalRequest question,
                      Ended ended);

  // `decision` has the id, the state, the scope and the comment.
  StatusOr<v1::Approval> Decide(const Caller& caller, const v1::Approval& decision);

  // Those that wait and that `caller` sees, oldest first. An empty `session_id` stands for all.
  std::vector<v1::Approval> List(const Caller& caller, const std::string& session_id) const;

  // Sends what List gives, then null, and then each change, until that fails or is cancelled.
  Status Watch(const Caller& caller, const std::string& session_id,
               const std::function<Status(const v1::Approval*)>& send,
               const vmm::Cancelled& cancelled) const;

 private:
  struct Pending;
  struct Change {
    v1::Approval approval;
    std::string owner;  // Of its session.
  };

  void Serve(SessionRecord& session, Pending& request);
  v1::Approval AwaitEnd(SessionRecord& session, Pending& request, const v1::Approval& pending);

  void Publish(const Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<v1::Approval> ListLocked(const Caller& caller, const std::string& session_id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Threads& threads_;
  Pool& thread_shares_;
  const ShutdownFlag& shutdown_;

  mutable Mutex mutex_;
  mutable std::condition_variable changed_;
  std::multimap<std::string, std::shared_ptr<Pending>> requests_
      ABSL_GUARDED_BY(mutex_);                          // By session id.
  std::deque<Change> changes_ ABSL_GUARDED_BY(mutex_);  // The latest.
  size_t change_bytes_ ABSL_GUARDED_BY(mutex_) = 0;     // Of those.
  uint64_t change_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

// A text by which requests sort as they were made.
std::string SortKey(const v1::Approval& approval);

// Why `ended`, which was not approved, was not: a clause such as "request 1f2e was rejected by x".
std::string ExplainRefusal(const v1::Approval& ended);

}  // namespace snapvm::server
