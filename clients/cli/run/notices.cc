#include "clients/cli/run/notices.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "base/time.h"
#include "clients/cli/blocked.h"
#include "clients/cli/format.h"
#include "proto/times.h"
#include "snapvm/policy.h"

namespace snapvm::cli {
namespace {

// Past this many different ones, one last line says where the rest are.
constexpr size_t kMaxRefusalLines = 100;
constexpr size_t kMaxRefusalBytes = 1024;

std::string DescribeRefusal(v1::Connection refused, const std::string& session) {
  refused.clear_repeats();
  v1::NetworkUse use;
  *use.add_refusals() = std::move(refused);
  return Printable(DescribeBlocked(use, session).front(), kMaxRefusalBytes);
}

}  // namespace

std::vector<std::string> DescribeWaiting(const Waiting& waiting, const std::string& session) {
  std::vector<std::string> lines;
  for (const v1::Approval& approval : waiting.approvals) {
    lines.push_back(Cat("the ", Words(v1::Approval::Kind_Name(approval.kind())), " ",
                        Quoted(approval.subject()), " waits for: snapctl approve ",
                        Printable(approval.id())));
  }
  if (waiting.turn_held) {
    lines.push_back(Cat("the agent is held until: snapctl resume ", Printable(session)));
  }
  return lines;
}

class SessionWatcher::State {
 public:
  State(Client client, const v1::Session& session, std::set<std::string> expected,
        Listener listener)
      : client_(std::move(client)),
        session_(session),
        expected_(std::move(expected)),
        listener_(std::move(listener)),
        sequence_(std::strtoull(session.record_head().c_str(), nullptr, 10)) {}

  void Begin() {
    // The command's own calls report any trouble with the daemon.
    Waiting waiting{.approvals = PolicyClient(client_)
                                     .ListApprovals(session_.id())
                                     .value_or(std::vector<v1::Approval>()),
                    .turn_held = session_.turns_held()};
    const MutexLock lock(mutex_);
    Report({}, std::move(waiting));
  }

  // False once it is stopped.
  StatusOr<bool> Read(Duration wait) {
    v1::ListEventsRequest request;
    request.set_session(session_.id());
    *request.mutable_wait() = ToProto(wait);
    for (const v1::Event::Kind kind :
         {v1::Event::NETWORK_REFUSED, v1::Event::APPROVAL_REQUESTED, v1::Event::APPROVAL_ENDED,
          v1::Event::TURN_HELD, v1::Event::TURN_RELEASED}) {
      request.add_kinds(kind);
    }
    {
      const MutexLock lock(mutex_);
      if (!listener_) return false;
      request.set_after_sequence(sequence_);
    }
    ASSIGN_OR_RETURN(const std::vector<v1::Event> events, client_.ListEvents(request));
    const MutexLock lock(mutex_);
    std::vector<std::string> refusals;
    Waiting waiting = waiting_;
    for (const v1::Event& event : events) {
      if (event.sequence() > sequence_) Take(event, refusals, waiting);
    }
    Report(refusals, std::move(waiting));
    return true;
  }

  void Stop() {
    const MutexLock lock(mutex_);
    listener_ = nullptr;
  }

 private:
  void Take(const v1::Event& event, std::vector<std::string>& refusals, Waiting& waiting)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    sequence_ = event.sequence();
    if (event.kind() == v1::Event::NETWORK_REFUSED) {
      if (expected_.erase(event.connection().host()) > 0) return;
      const std::string line = told_.size() < kMaxRefusalLines
                                   ? DescribeRefusal(event.connection(), session_.name())
                                   : Cat("blocked more; see: snapctl log ", session_.name());
      if (told_.insert(line).second) refusals.push_back(line);
    } else if (event.has_approval()) {
      std::erase_if(waiting.approvals,
                    [&](const v1::Approval& each) { return each.id() == event.approval().id(); });
      if (event.kind() == v1::Event::APPROVAL_REQUESTED) {
        waiting.approvals.push_back(event.approval());
      }
    } else {
      waiting.turn_held = event.kind() == v1::Event::TURN_HELD;
    }
  }

  void Report(const std::vector<std::string>& refusals, Waiting waiting)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // A daemon that dies leaves no event for the end of what waited.
    std::erase_if(waiting.approvals, [](const v1::Approval& each) {
      return Between(each.expire_time(), TimestampNow()) > std::chrono::minutes(1);
    });
    const std::vector<std::string> before = DescribeWaiting(waiting_, session_.name());
    std::vector<std::string> waits = DescribeWaiting(waiting, session_.name());
    const bool changed = waits != before || !refusals.empty();
    std::erase_if(waits, [&](const std::string& line) { return std::ranges::count(before, line); });
    waiting_ = std::move(waiting);
    if (changed && listener_) listener_(refusals, waits, waiting_);
  }

  const Client client_;
  const v1::Session session_;

  Mutex mutex_;
  std::set<std::string> expected_ ABSL_GUARDED_BY(mutex_);
  Listener listener_ ABSL_GUARDED_BY(mutex_);
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_);
  Waiting waiting_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> told_ ABSL_GUARDED_BY(mutex_);
};

SessionWatcher::SessionWatcher(const Client& client, const v1::Session& session,
                               std::set<std::string> expected, Listener listener)
    : state_(std::make_shared<State>(client, session, std::move(expected), std::move(listener))) {
  state_->Begin();
  std::thread([state = state_] {
    while (true) {
      const StatusOr<bool> more = state->Read(std::chrono::seconds(30));
      if (!more.value_or(true)) return;
      if (!more.ok()) std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }).detach();
}

SessionWatcher::~SessionWatcher() { state_->Stop(); }

void SessionWatcher::CatchUp() { state_->Read(Duration::zero()).IgnoreError(); }

}  // namespace snapvm::cli
