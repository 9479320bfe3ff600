#include "server/session/approvals.h"

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "server/core/callback.h"

namespace snapvm::server {
namespace {

using v1::Approval;
using vmm::kCancelCheckInterval;

// Of each kind, so that a guest's connections cannot crowd out its callers.
constexpr int kMaxRequestsOfSession = 32;
constexpr size_t kMaxChangesKept = 4096;
constexpr size_t kMaxChangeBytesKept = 64 * kMiB;
constexpr size_t kIdBytes = 6;

// How long a connection's request outlives the connection. A client that tries again finds it
// still there, and a guest that connects and hangs up cannot flood the record.
constexpr std::chrono::seconds kLinger(5);

bool Concerns(const Caller& caller, const std::string& session_id, const Approval& approval,
              const std::string& owner) {
  v1::Session session;
  session.set_owner(owner);
  return caller.Sees(session) && (session_id.empty() || session_id == approval.session_id());
}

Approval Closed(Approval approval, Approval::State state, std::string_view comment = "") {
  approval.set_state(state);
  approval.set_comment(Printable(comment));
  return approval;
}

}  // namespace

// One thread serves each. All but `question` is guarded by Approvals::mutex_, which an
// annotation here cannot name.
struct Approvals::Pending {
  explicit Pending(ApprovalRequest asked) : question(std::move(asked)) {}

  struct Decision {
    Approval approval;
    std::optional<Status> recorded;
  };

  const ApprovalRequest question;
  std::optional<Change> listed;  // Once it is on record.
  std::vector<std::shared_ptr<Callback<const Approval&>>> waiters;
  Deadline wanted_until = kNoDeadline;
  std::shared_ptr<Decision> decision;
  bool closing = false;  // Too late to join it, or to decide it.
  std::condition_variable wake;
};

StatusOr<Lease> Approvals::Ask(const std::shared_ptr<SessionRecord>& session,
                               ApprovalRequest question, Ended ended) {
  const Approval::Kind kind = question.approval.kind();
  const std::string& tenant = session->tenant();
  const MutexLock lock(mutex_);
  RETURN_IF_ERROR(shutdown_.Check());
  std::shared_ptr<Pending> request;
  int count = 0;
  for (auto [it, end] = requests_.equal_range(session->id()); it != end; ++it) {
    const Pending& other = *it->second;
    if (other.question.approval.kind() != kind) continue;
    ++count;
    if (kind == Approval::CONNECTION && other.question.key == question.key && !other.closing) {
      request = it->second;
    }
  }
  if (request == nullptr) {
    if (count >= kMaxRequestsOfSession) {
      return Error(v1::NO_CAPACITY,
                   Cat("session ", Quoted(session->name()), " has ", kMaxRequestsOfSession,
                       " such requests waiting already; 'snapctl approvals' lists them"));
    }
    request = std::make_shared<Pending>(std::move(question));
    ASSIGN_OR_RETURN(Lease share, thread_shares_.Take(tenant, 1));
    RETURN_IF_ERROR(threads_.Start(
        "approval", [this, session, request, held = std::make_shared<Lease>(std::move(share))] {
          Serve(*session, *request);
        }));
    requests_.emplace(session->id(), request);
  }
  const auto waiter = std::make_shared<Callback<const Approval&>>(std::move(ended));
  request->waiters.push_back(waiter);
  request->wanted_until = kNoDeadline;
  return Lease([this, request, waiter, kind] {
    waiter->Revoke();
    const MutexLock leaving(mutex_);
    std::erase(request->waiters, waiter);
    if (!request->waiters.empty()) return;
    request->wanted_until = kind == Approval::CONNECTION ? After(kLinger) : Clock::now();
  });
}

void Approvals::Serve(SessionRecord& session, Pending& request) {
  const std::string owner = session.Describe().owner();
  Approval approval = request.question.approval;
  approval.set_id(Hex(RandomBytes(kIdBytes)));
  approval.set_state(Approval::PENDING);
  approval.set_session_id(session.id());
  approval.set_session_name(session.name());
  if (approval.requester().empty()) approval.set_requester(owner);
  *approval.mutable_expire_time() = *approval.mutable_create_time() = TimestampNow();
  approval.mutable_expire_time()->set_seconds(approval.create_time().seconds() +
                                              request.question.timeout / std::chrono::seconds(1));

  const Status recorded = request.question.record(approval);
  MutexLock lock(mutex_);
  if (recorded.ok()) Publish(request.listed.emplace(Change{approval, owner}));
  lock.unlock();
  approval = recorded.ok() ? AwaitEnd(session, request, approval)
                           : Closed(approval, Approval::WITHDRAWN, ToStd(recorded.message()));

  lock.lock();
  const auto [first, last] = requests_.equal_range(session.id());
  requests_.erase(
      std::find_if(first, last, [&](const auto& entry) { return entry.second.get() == &request; }));
  if (request.decision != nullptr) request.decision->recorded = OkStatus();
  if (request.listed) Publish({approval, owner});
  const auto waiters = request.waiters;
  lock.unlock();
  for (const auto& waiter : waiters) waiter->Run(approval);
}

Approval Approvals::AwaitEnd(SessionRecord& session, Pending& request, const Approval& pending) {
  const Deadline expiry = After(request.question.timeout);
  while (true) {
    std::optional<Approval> end;
    if (!request.question.is_open()) {
      end = Closed(pending, Approval::WITHDRAWN, "the policy now has an answer");
    } else if (session.Describe().state() == v1::Session::REMOVED) {
      end = Closed(pending, Approval::WITHDRAWN, "the session was removed");
    } else if (shutdown_.is_set()) {
      end = Closed(pending, Approval::WITHDRAWN, "the daemon was shut down");
    } else if (Clock::now() >= expiry) {
      end = Closed(pending, Approval::EXPIRED);
    }

    MutexLock lock(mutex_);
    if (!end && Clock::now() >= request.wanted_until) end = Closed(pending, Approval::WITHDRAWN);
    if (!end && request.decision == nullptr) {
      request.wake.wait_for(lock, kCancelCheckInterval);
      continue;
    }
    const bool decided = request.decision != nullptr;
    if (decided) end = request.decision->approval;
    request.closing = true;
    lock.unlock();

    const Status recorded = request.question.record(*end);
    if (!recorded.ok()) Log(LogLevel::kWarning, "request ", end->id(), ": ", recorded.message());
    if (recorded.ok() || !decided) return *std::move(end);
    // The approver is told, and the request waits on.
    lock.lock();
    std::exchange(request.decision, nullptr)->recorded = recorded;
    request.closing = false;
    changed_.notify_all();
  }
}

StatusOr<Approval> Approvals::Decide(const Caller& caller, const Approval& decision) {
  MutexLock lock(mutex_);
  const auto found = std::ranges::find_if(requests_, [&](const auto& entry) {
    const Pending& request = *entry.second;
    return request.listed && request.listed->approval.id() == decision.id() && !request.closing;
  });
  if (found == requests_.end()) {
    return Error(v1::APPROVAL_NOT_FOUND,
                 Cat("no request ", Quoted(decision.id()),
                     " is waiting; it may have ended, and 'snapctl approvals' lists the others"));
  }
  Pending& request = *found->second;
  const auto mine = request.decision = std::make_shared<Pending::Decision>();
  mine->approval = Closed(request.listed->approval, decision.state(), decision.comment());
  mine->approval.set_scope(decision.scope());
  mine->approval.set_decider(caller.name());
  request.closing = true;
  request.wake.notify_one();
  changed_.wait(lock, [&] { return mine->recorded.has_value(); });
  RETURN_IF_ERROR(*mine->recorded);
  return mine->approval;
}

std::vector<Approval> Approvals::List(const Caller& caller, const std::string& session_id) const {
  const MutexLock lock(mutex_);
  return ListLocked(caller, session_id);
}

std::vector<Approval> Approvals::ListLocked(const Caller& caller,
                                            const std::string& session_id) const {
  std::vector<Approval> approvals;
  for (const auto& [id, request] : requests_) {
    const std::optional<Change>& listed = request->listed;
    if (listed && Concerns(caller, session_id, listed->approval, listed->owner)) {
      approvals.push_back(listed->approval);
    }
  }
  std::ranges::sort(approvals, {}, SortKey);
  return approvals;
}

Status Approvals::Watch(const Caller& caller, const std::string& session_id,
                        const std::function<Status(const Approval*)>& send,
                        const vmm::Cancelled& cancelled) const {
  MutexLock lock(mutex_);
  uint64_t seen = change_count_;
  const std::vector<Approval> waiting = ListLocked(caller, session_id);
  lock.unlock();
  for (const Approval& approval : waiting) RETURN_IF_ERROR(send(&approval));
  RETURN_IF_ERROR(send(nullptr));

  while (!cancelled()) {
    RETURN_IF_ERROR(shutdown_.Check());
    lock.lock();
    std::optional<Change> change;
    if (changed_.wait_for(lock, kCancelCheckInterval, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return seen < change_count_;
        })) {
      const uint64_t behind = change_count_ - seen++;
      if (behind > changes_.size()) {
        return absl::AbortedError("requests came faster than they were read; watch again");
      }
      change = changes_[changes_.size() - behind];
    }
    lock.unlock();
    if (change && Concerns(caller, session_id, change->approval, change->owner)) {
      RETURN_IF_ERROR(send(&change->approval));
    }
  }
  return vmm::CallerGone();
}

void Approvals::Publish(const Change& change) {
  changes_.push_back(change);
  change_bytes_ += change.approval.ByteSizeLong();
  while (changes_.size() > kMaxChangesKept || change_bytes_ > kMaxChangeBytesKept) {
    change_bytes_ -= changes_.front().approval.ByteSizeLong();
    changes_.pop_front();
  }
  ++change_count_;
  changed_.notify_all();
}

std::string SortKey(const Approval& approval) {
  return snapshot::KeyPart(Between({}, approval.create_time()).count()) + approval.id();
}

std::string ExplainRefusal(const Approval& ended) {
  const std::string request = Cat("request ", ended.id());
  const std::string comment = ended.comment().empty() ? "" : ": " + ended.comment();
  if (ended.state() == Approval::EXPIRED) {
    return Cat("nobody answered ", request, " within ",
               FormatDuration(Between(ended.create_time(), ended.expire_time())));
  }
  if (ended.state() != Approval::REJECTED) return Cat(request, " was withdrawn", comment);
  return Cat(request, " was rejected by ", ended.decider(),
             ended.scope() == Approval::SESSION ? " for the rest of the session" : "", comment);
}

}  // namespace snapvm::server
