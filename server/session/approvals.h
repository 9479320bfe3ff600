// The requests that wait for an approver, in all sessions.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/core/caller.h"
#include "server/core/lease.h"
#include "snapvm/v1/approval.pb.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

class Session;
struct Context;

// What a session's policy puts before the approvers.
struct Question {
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

  explicit Approvals(Context& context) : context_(context) {}

  // Runs `ended` once, on another thread, unless the lease ends first. Connections to one place
  // share a request; all else has its own, so that one yes runs one command. NO_CAPACITY if too
  // many of the session's wait. Quick.
  StatusOr<Lease> Ask(const std::shared_ptr<Session>& session, Question question, Ended ended);

  // `decision` has the id, the state, the scope and the comment.
  StatusOr<v1::Approval> Decide(const Caller& caller, const v1::Approval& decision);

  // Those that wait and that `caller` sees, oldest first. An empty `session_id` stands for all.
  std::vector<v1::Approval> List(const Caller& caller, const std::string& session_id) const;

  // Sends what List gives, then null, and then each change, until that fails or is cancelled.
  Status Watch(const Caller& caller, const std::string& session_id,
               const std::function<Status(const v1::Approval*)>& send,
               const vmm::Cancelled& cancelled) const;

 private:
  struct Request;
  struct Change {
    v1::Approval approval;
    std::string owner;  // Of its session.
  };

  void Attend(Session& session, Request& request);
  v1::Approval AwaitEnd(Session& session, Request& request, const v1::Approval& pending);

  // These need mutex_.
  void Publish(const Change& change);
  std::vector<v1::Approval> ListLocked(const Caller& caller, const std::string& session_id) const;

  Context& context_;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::multimap<std::string, std::shared_ptr<Request>> requests_;  // By session id.
  std::deque<Change> changes_;                                     // The latest.
  size_t change_bytes_ = 0;                                        // Of those.
  uint64_t change_count_ = 0;
};

std::shared_ptr<Approvals> MakeApprovals(Context& context);

// A text by which requests sort as they were made.
std::string SortKey(const v1::Approval& approval);

// Why `ended`, which was not approved, was not: a clause such as "request 1f2e was rejected by x".
std::string ExplainRefusal(const v1::Approval& ended);

}  // namespace snapvm::server
