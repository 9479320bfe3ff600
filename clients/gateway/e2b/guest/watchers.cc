#include "clients/gateway/e2b/guest/watchers.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "base/text.h"
#include "base/thread.h"
#include "clients/gateway/e2b/guest/watch.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxWatchers = 256;
constexpr size_t kMaxWatchersOfOwner = 128;
constexpr size_t kMaxUnreadBytes = kMiB;
// What an event takes beside its names.
constexpr size_t kEventOverheadBytes = 96;
// With entries, events take far more room in an answer. The rest wait for the next poll.
constexpr size_t kMaxPollBytes = 4 * kMiB;
constexpr Duration kWatcherLifetime = std::chrono::hours(1);

size_t HeldBytes(const v1::FileEvent& event) {
  return kEventOverheadBytes + event.path().size() + event.old_path().size();
}

// As OpenSandbox chooses it.
std::string SecretOf(const GuestCall& call) {
  const std::string given = call.rpc.call().Header("X-Access-Token");
  return given.empty() ? call.rpc.call().Key().value_or("") : given;
}

}  // namespace

class Watchers::Watcher {
 public:
  Watcher(const GuestCall& call, WatchRequest request, FileWatch watch)
      : session_id_(call.sandbox.id()),
        owner_(call.sandbox.session.owner()),
        secret_(SecretOf(call)),
        watch_(std::move(watch)),
        translator_(std::move(request)) {}
  ~Watcher() { watch_.Cancel(); }

  const std::string& id() const { return id_; }
  const std::string& owner() const { return owner_; }
  bool IsFor(const GuestCall& call) const {
    return call.sandbox.id() == session_id_ && SecretOf(call) == secret_;
  }

  Status Start() {
    ASSIGN_OR_RETURN(thread_, StartThread("watcher", std::function<void()>([this] { Collect(); })));
    return OkStatus();
  }

  bool IsStale(bool or_ended) const {
    const MutexLock lock(mutex_);
    return Clock::now() >= expiry_ || (or_ended && ended_);
  }

  // The events since the last poll, separated by commas. A failure comes after the last of them.
  StatusOr<std::string> Poll(GuestFiles& files) {
    const MutexLock polling(poll_mutex_);
    std::string events;
    while (events.size() < kMaxPollBytes) {
      const StatusOr<std::optional<v1::FileEvent>> event = Take();
      if (event.ok() && !*event) break;
      Json translated = Json::array();
      const Status status =
          event.ok() ? translator_.Translate(files, **event, translated) : event.status();
      if (!status.ok()) {
        Fail(status);
        return events.empty() ? StatusOr<std::string>(status) : events;
      }
      for (const Json& each : translated) events += Cat(events.empty() ? "" : ",", Dump(each));
    }
    return events;
  }

 private:
  void Collect() {
    for (bool ended = false; !ended;) {
      const StatusOr<std::vector<v1::FileEvent>> events = watch_.Next();
      const MutexLock lock(mutex_);
      if (ended_) break;
      failure_ = events.ok() ? Keep(*events) : events.status();
      ended = ended_ = !failure_.ok() || events->empty();
    }
    watch_.Cancel();
  }

  Status Keep(const std::vector<v1::FileEvent>& events) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const v1::FileEvent& event : events) {
      if (unread_bytes_ + HeldBytes(event) > kMaxUnreadBytes) {
        return absl::DataLossError(Cat("the watcher had more than ", FormatSize(kMaxUnreadBytes),
                                       " of unread events, and has stopped; poll more often"));
      }
      unread_bytes_ += HeldBytes(event);
      unread_.push_back(event);
    }
    return OkStatus();
  }

  StatusOr<std::optional<v1::FileEvent>> Take() {
    const MutexLock lock(mutex_);
    expiry_ = After(kWatcherLifetime);
    if (unread_.empty()) {
      RETURN_IF_ERROR(failure_);
      return std::nullopt;
    }
    v1::FileEvent event = std::move(unread_.front());
    unread_.pop_front();
    unread_bytes_ -= HeldBytes(event);
    return event;
  }

  void Fail(const Status& failure) {
    watch_.Cancel();
    const MutexLock lock(mutex_);
    failure_ = failure;
    ended_ = true;
    unread_.clear();
  }

  const std::string id_ = "w" + Hex(RandomBytes(16));
  const std::string session_id_;
  const std::string owner_;
  const std::string secret_;
  FileWatch watch_;

  Mutex poll_mutex_;  // Taken before mutex_.
  EventTranslator translator_ ABSL_GUARDED_BY(poll_mutex_);

  mutable Mutex mutex_;
  std::deque<v1::FileEvent> unread_ ABSL_GUARDED_BY(mutex_);
  size_t unread_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  Status failure_ ABSL_GUARDED_BY(mutex_);
  Deadline expiry_ ABSL_GUARDED_BY(mutex_) = After(kWatcherLifetime);

  std::jthread thread_;  // Last, so that it is joined first.
};

void Watchers::Sweep(bool ended_too) {
  // Destroyed after the lock is released, since that joins their threads.
  std::vector<std::shared_ptr<Watcher>> dropped;
  const MutexLock lock(mutex_);
  std::erase_if(by_id_, [&](const auto& entry) {
    const bool stale = entry.second->IsStale(ended_too);
    if (stale) dropped.push_back(entry.second);
    return stale;
  });
}

Status Watchers::Add(const std::shared_ptr<Watcher>& watcher) {
  const MutexLock lock(mutex_);
  const size_t of_owner = std::ranges::count_if(
      by_id_, [&](const auto& entry) { return entry.second->owner() == watcher->owner(); });
  if (by_id_.size() >= kMaxWatchers || of_owner >= kMaxWatchersOfOwner) {
    return Error(v1::NO_CAPACITY, Cat("the gateway has at most ", kMaxWatchers, " watchers, and ",
                                      kMaxWatchersOfOwner, " for one key; stop some"));
  }
  by_id_[watcher->id()] = watcher;
  return OkStatus();
}

StatusOr<std::shared_ptr<Watchers::Watcher>> Watchers::Find(const GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  const std::string id = request.String("watcherId");
  RETURN_IF_ERROR(request.status());
  Sweep(/*ended_too=*/false);
  const MutexLock lock(mutex_);
  const auto found = by_id_.find(id);
  if (found != by_id_.end() && found->second->IsFor(call)) return found->second;
  return absl::NotFoundError(Cat("watcher with id ", Quoted(id),
                                 " not found: a watcher ends when the gateway restarts, or after ",
                                 FormatDuration(kWatcherLifetime), " with no poll"));
}

Status Watchers::Create(GuestCall& call) {
  ASSIGN_OR_RETURN(WatchRequest request, WatchRequest::Receive(call));
  // It outlives this call, and must not be cancelled with it.
  ASSIGN_OR_RETURN(const Client daemon, call.sandbox.daemon.WithToken(SecretOf(call)));
  ASSIGN_OR_RETURN(FileWatch watch, daemon.WatchFiles(request.watch));
  const auto watcher = std::make_shared<Watcher>(call, std::move(request), std::move(watch));
  RETURN_IF_ERROR(watcher->Start());
  Sweep(/*ended_too=*/false);
  if (!Add(watcher).ok()) {
    Sweep(/*ended_too=*/true);
    RETURN_IF_ERROR(Add(watcher));
  }
  return call.Send({{"watcherId", watcher->id()}});
}

Status Watchers::GetEvents(GuestCall& call) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Watcher> watcher, Find(call));
  GuestFiles files(call.sandbox, call.user);
  const StatusOr<std::string> events = watcher->Poll(files);
  // By now the sandbox may run again.
  if (ReasonOf(events.status()) == v1::SESSION_PAUSED) {
    return absl::AbortedError("the watcher ended when its sandbox was paused; watch again");
  }
  RETURN_IF_ERROR(events.status());
  return call.rpc.Send(Cat(R"({"events":[)", *events, "]}"));
}

Status Watchers::Remove(GuestCall& call) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Watcher> watcher, Find(call));
  {
    const MutexLock lock(mutex_);
    by_id_.erase(watcher->id());
  }
  return call.Send(Json::object());
}

}  // namespace snapvm::gateway::envd
