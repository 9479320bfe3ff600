#include "server/replay/replay.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/parallel.h"
#include "proto/times.h"
#include "server/machine/launcher.h"
#include "server/replay/recording.h"
#include "server/replay/runner.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxParallelism = 16;
constexpr size_t kMaxDefaultParallelism = 4;

// How far the runners may get ahead of a slow step, or of a slow client.
constexpr uint64_t kMaxUnsentSteps = 64;

// Hands out the steps to runners on threads of their own, and gives back the results in order.
// Destruction stops them.
class Crew {
 public:
  Crew(const Session& session, const Caller& caller, const v1::ReplayRequest& request,
       const Noise& noise, StepRange range)
      : job_{session,
             caller,
             request,
             noise,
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

  ~Crew() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  StatusOr<v1::StepReplay> Next(const vmm::Cancelled& cancelled) {
    std::unique_lock lock(mutex_);
    while (!results_.contains(next_to_send_)) {
      if (job_.session.context().stopping) return ShuttingDown();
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
      const std::lock_guard lock(mutex_);
      if (!result.ok()) last_ = std::min(last_, *number);
      results_.emplace(*number, std::move(result));
      changed_.notify_all();
    }
  }

  std::optional<uint64_t> TakeStep() {
    std::unique_lock lock(mutex_);
    const auto over = [this] { return stopped_ || next_to_run_ > last_; };
    changed_.wait(lock, [&] { return over() || next_to_run_ - next_to_send_ < kMaxUnsentSteps; });
    return over() ? std::nullopt : std::optional(next_to_run_++);
  }

  // Waits for room only while one of our own copies is sure to give some back.
  StatusOr<Lease> Reserve(const records::Snapshot& snapshot) {
    const v1::Machine& machine = snapshot.info().machine();
    Context& context = job_.session.context();
    std::unique_lock lock(mutex_);
    while (!stopped_ && !context.stopping) {
      StatusOr<Lease> quota = context.quotas.Reserve(job_.caller, ShareOf(machine));
      StatusOr<Lease> room =
          quota.ok() ? ReserveGuest(context, job_.caller.tenant(), snapshot) : quota.status();
      if (room.ok()) {
        ++copies_;
        return Lease([this, held = std::make_shared<std::pair<Lease, Lease>>(*std::move(quota),
                                                                             *std::move(room))] {
          *held = {};
          const std::lock_guard done(mutex_);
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

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t last_;
  uint64_t next_to_run_;
  uint64_t next_to_send_;
  size_t copies_ = 0;
  std::map<uint64_t, StatusOr<v1::StepReplay>> results_;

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

Status Replay(const Session& session, const Caller& caller, const v1::ReplayRequest& request,
              const std::function<Status(const v1::ReplayResponse&)>& send,
              const vmm::Cancelled& cancelled) {
  RETURN_IF_ERROR(CheckLimits(request));
  RETURN_IF_ERROR(CheckNotPausedAgainst(caller, session.Describe()));
  RETURN_IF_ERROR(session.context().stored_bytes.CheckRoom(caller.tenant()));
  ASSIGN_OR_RETURN(const Noise noise, Noise::Of(request));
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
    Crew crew(session, caller, request, noise, range);
    RETURN_IF_ERROR(crew.Start(request.chain() ? 1 : wanted));
    for (uint64_t number = range.first; number <= range.last; ++number) {
      StatusOr<v1::StepReplay> replay = crew.Next(cancelled);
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
