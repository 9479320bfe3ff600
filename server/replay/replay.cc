#include "server/replay/replay.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "base/parallel.h"
#include "proto/times.h"
#include "server/access/quotas.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/session_state.h"
#include "server/replay/ignore_rules.h"
#include "server/replay/recording.h"
#include "server/replay/runner.h"
#include "server/replay/step_run.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxParallelism = 16;
constexpr size_t kMaxDefaultParallelism = 4;

// How far the runners may get ahead of a slow step, or of a slow client.
constexpr uint64_t kMaxUnsentSteps = 64;

// Hands out the steps to runners on threads of their own, and gives back the results in order.
// Destruction stops them.
class RunnerPool {
 public:
  RunnerPool(const ReplayDeps& deps, const Session& session, const Caller& caller,
             const v1::ReplayRequest& request, const IgnoreRules& ignore_rules, StepRange range)
      : job_{deps,
             session,
             caller,
             request,
             ignore_rules,
             [this](const records::Snapshot& snapshot) { return Reserve(snapshot); },
             [this] { return stopped_.load(); }},
        last_(range.last),
        next_to_run_(range.first),
        next_to_send_(range.first) {}

  Status Start(size_t runners) {
    for (size_t i = 0; i < runners; ++i) {
      ASSIGN_OR_RETURN(threads_.emplace_back(), StartThread("replay", [this] { Work(); }));
    }
    return OkStatus();
  }

  ~RunnerPool() {
    const MutexLock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  StatusOr<v1::StepReplay> Next(const vmm::Cancelled& cancelled) {
    MutexLock lock(mutex_);
    while (!results_.contains(next_to_send_)) {
      RETURN_IF_ERROR(job_.deps.shutdown.Check());
      if (cancelled()) return vmm::CallerGone();
      changed_.wait_for(lock, vmm::kCancelCheckInterval);
    }
    changed_.notify_all();
    return std::move(results_.extract(next_to_send_++).mapped());
  }

 private:
  void Work() {
    Runner runner(job_);
    while (const std::optional<uint64_t> number = TakeStep()) {
      StatusOr<v1::StepReplay> result = runner.Run(*number);
      const MutexLock lock(mutex_);
      if (!result.ok()) last_ = std::min(last_, *number);
      results_.emplace(*number, std::move(result));
      changed_.notify_all();
    }
  }

  std::optional<uint64_t> TakeStep() {
    MutexLock lock(mutex_);
    const auto over = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return stopped_ || next_to_run_ > last_;
    };
    changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return over() || next_to_run_ - next_to_send_ < kMaxUnsentSteps;
    });
    return over() ? std::nullopt : std::optional(next_to_run_++);
  }

  // Waits for room only while one of our own copies is sure to give some back.
  StatusOr<Lease> Reserve(const records::Snapshot& snapshot) {
    const v1::Machine& machine = snapshot.info().machine();
    MutexLock lock(mutex_);
    while (!stopped_ && !job_.deps.shutdown.is_set()) {
      StatusOr<Lease> quota = job_.deps.quotas.Reserve(job_.caller, ShareOf(machine));
      StatusOr<Lease> room = quota.ok()
                                 ? job_.deps.launcher.ReserveOne(job_.caller.tenant(), snapshot)
                                 : quota.status();
      if (room.ok()) {
        ++copies_;
        return Lease([this, held = std::make_shared<std::pair<Lease, Lease>>(*std::move(quota),
                                                                             *std::move(room))] {
          *held = {};
          const MutexLock done(mutex_);
          --copies_;
          changed_.notify_all();
        });
      }
      if (copies_ == 0) return Annotate(room.status(), "a replay needs a copy of the machine");
      quota = Lease();
      changed_.wait(lock);
    }
    return ShuttingDown();
  }

  const ReplayJob job_;
  std::atomic<bool> stopped_ = false;

  Mutex mutex_;
  std::condition_variable changed_;
  uint64_t last_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_to_run_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_to_send_ ABSL_GUARDED_BY(mutex_);
  size_t copies_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, StatusOr<v1::StepReplay>> results_ ABSL_GUARDED_BY(mutex_);

  std::vector<std::jthread> threads_;
};

Status CheckLimits(const v1::ReplayRequest& request) {
  if (request.parallelism() > kMaxParallelism) {
    return Error(v1::LIMIT_EXCEEDED, Cat("a replay runs at most ", kMaxParallelism,
                                         " copies at once, not ", request.parallelism()));
  }
  if (const Duration timeout = FromProto(request.step_timeout());
      timeout < Duration() || timeout > kMaxStepTimeout) {
    return Error(v1::INVALID_REQUEST,
                 Cat("a step's timeout must be from 0 to ", FormatDuration(kMaxStepTimeout)));
  }
  return OkStatus();
}

void Count(const v1::StepReplay& replay, v1::ReplaySummary& summary) {
  if (replay.verdict() == v1::StepReplay::SAME) {
    summary.set_same(summary.same() + 1);
  } else if (replay.verdict() == v1::StepReplay::DIFFERENT) {
    if (summary.different() == 0) summary.set_first_difference(replay.step().number());
    summary.set_different(summary.different() + 1);
  } else {
    summary.set_not_comparable(summary.not_comparable() + 1);
  }
}

}  // namespace

Status Replay(const ReplayDeps& deps, SessionRegistry& sessions, const Caller& caller,
              const v1::ReplayRequest& request,
              const std::function<Status(const v1::ReplayResponse&)>& send,
              const vmm::Cancelled& cancelled) {
  ASSIGN_OR_RETURN(const auto found, sessions.Find(caller, request.session()));
  const Session& session = *found;
  RETURN_IF_ERROR(CheckLimits(request));
  RETURN_IF_ERROR(CheckNotPausedAgainst(caller, session.Describe()));
  RETURN_IF_ERROR(deps.stored_bytes.CheckRoom(caller.tenant()));
  ASSIGN_OR_RETURN(const IgnoreRules ignore_rules, IgnoreRules::Of(request));
  ASSIGN_OR_RETURN(
      StepRange range,
      ResolveRange(session, request.from_step(),
                   request.has_to_step() ? std::optional(request.to_step()) : std::nullopt));
  range.first = std::max<uint64_t>(range.first, 1);
  const size_t wanted = request.parallelism() > 0 ? request.parallelism()
                                                  : std::min(CoreCount(), kMaxDefaultParallelism);
  v1::ReplaySummary summary;
  v1::ReplayResponse response;
  {
    RunnerPool runners(deps, session, caller, request, ignore_rules, range);
    RETURN_IF_ERROR(runners.Start(request.chain() ? 1 : wanted));
    for (uint64_t number = range.first; number <= range.last; ++number) {
      StatusOr<v1::StepReplay> replay = runners.Next(cancelled);
      RETURN_IF_ERROR(Annotate(replay.status(), Cat("step ", number)));
      Count(*replay, summary);
      *response.mutable_step() = *std::move(replay);
      RETURN_IF_ERROR(send(response));
    }
  }
  *response.mutable_summary() = summary;
  return send(response);
}

}  // namespace snapvm::server
