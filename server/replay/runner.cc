#include "server/replay/runner.h"

#include <algorithm>

#include "proto/times.h"
#include "server/replay/recording.h"

namespace snapvm::server {
namespace {

using v1::StepReplay;

constexpr std::chrono::seconds kMaxLeadInOfChain(2);
constexpr std::chrono::milliseconds kMinLeadIn(100);
constexpr int kSlowdown = 5;

StepReplay NotComparable(const Obstacle& obstacle) {
  StepReplay replay;
  SetObstacle(obstacle, replay);
  return replay;
}

Duration TimeLimit(const v1::ReplayRequest& request, const Script& script) {
  if (const Duration given = FromProto(request.step_timeout()); given > Duration()) return given;
  const Duration took = std::clamp<Duration>(script.end - TimeOf(script.step.start_time()),
                                             Duration(), kMaxStepTimeout);
  return std::min<Duration>(std::chrono::minutes(1) + kSlowdown * took, kMaxStepTimeout);
}

// An imported session may have another name here than its guest knew.
StatusOr<std::string> HostName(const Session& session, const v1::Step& step) {
  for (const std::string& id : {step.snapshot(), step.snapshot_before()}) {
    ASSIGN_OR_RETURN(const std::optional<records::Snapshot> record,
                     session.context().catalog.Find(snapshot::kSnapshots, id));
    if (record && record->info().session_id() == session.id()) return record->info().session_name();
  }
  return session.name();
}

}  // namespace

StatusOr<v1::StepReplay> Runner::Run(uint64_t number) {
  ASSIGN_OR_RETURN(const Script script, ReadScript(job_.session, number));
  ASSIGN_OR_RETURN(StepReplay replay, job_.request.chain() ? RunInChain(script) : RunAlone(script));
  *replay.mutable_step() = script.step;
  return replay;
}

// The original's processes ran on between its snapshot and the step, and the step may depend on
// that, as on a server that has come up. Few do, so the wait is spent only on a second try.
StatusOr<v1::StepReplay> Runner::RunAlone(const Script& script) {
  if (script.obstacle) return NotComparable(*script.obstacle);
  const Lease cleanup([this] { DropCopy(); });
  ASSIGN_OR_RETURN(TrialResult first, Try(script, Duration()));
  const Duration lead_in = LeadIn(script, kMaxIdle);
  if (first.replay.verdict() != StepReplay::DIFFERENT || !first.background ||
      lead_in < kMinLeadIn || copy_->timed_out()) {
    return std::move(first.replay);
  }
  DropCopy();
  ASSIGN_OR_RETURN(TrialResult second, Try(script, kMaxIdle));
  if (second.replay.verdict() != StepReplay::SAME) return std::move(first.replay);
  second.replay.add_notes(
      Cat("it differed at once, but not after the processes of earlier steps "
          "had run for ",
          FormatDuration(lead_in), ", as they had on record"));
  return std::move(second.replay);
}

// After a step that the copy could not follow, the chain starts again from the record.
StatusOr<v1::StepReplay> Runner::RunInChain(const Script& script) {
  if (script.obstacle) {
    if (TouchesMachine(script.step)) DropCopy();
    return NotComparable(*script.obstacle);
  }
  const bool restarts = copy_ == nullptr && chain_begun_;
  ASSIGN_OR_RETURN(TrialResult result, Try(script, kMaxLeadInOfChain));
  if (copy_ == nullptr) return std::move(result.replay);
  if (restarts) result.replay.add_notes("the chain starts again here, from the recorded snapshot");
  chain_begun_ = true;
  reached_ = script.end;
  const StepReplay::Obstacle obstacle = result.replay.obstacle();
  const bool dead =
      !copy_->guest().AwaitEnd(Clock::now()).ok() || copy_->guest().WaitForVm(Clock::now()).ok();
  const bool strayed = obstacle == StepReplay::NEEDED_NETWORK || obstacle == StepReplay::OVERLAPPED;
  if (dead || (strayed && !script.step.snapshot().empty())) DropCopy();
  return std::move(result.replay);
}

StatusOr<TrialResult> Runner::Try(const Script& script, Duration max_lead_in) {
  if (copy_ == nullptr) {
    if (script.no_start) return TrialResult{NotComparable(*script.no_start)};
    const Status status = StartCopy(script, max_lead_in);
    if (ReasonOf(status) == v1::SNAPSHOT_NOT_FOUND) {
      return TrialResult{
          NotComparable({StepReplay::NO_SNAPSHOT, "the snapshot before it is gone"})};
    }
    if (ReasonOf(status) == v1::SNAPSHOT_INCOMPATIBLE) {
      return TrialResult{NotComparable({StepReplay::NO_SNAPSHOT, std::string(status.message())})};
    }
    RETURN_IF_ERROR(status);
  }
  return RunTrial({.session = job_.session,
                   .noise = job_.noise,
                   .copy = *copy_,
                   .files = *files_,
                   .cancelled = job_.cancelled,
                   .time_limit = TimeLimit(job_.request, script),
                   .lead_in = LeadIn(script, max_lead_in)},
                  script);
}

Status Runner::StartCopy(const Script& script, Duration max_lead_in) {
  Context& context = job_.session.context();
  ASSIGN_OR_RETURN(PinnedSnapshot before, PinSnapshot(context, script.step.snapshot_before()));
  reached_ = TimeOf(before.info().create_time());
  Identity identity{.session_id = job_.session.id()};
  ASSIGN_OR_RETURN(identity.host_name, HostName(job_.session, script.step));
  identity.clock = TimeOf(script.step.start_time()) - LeadIn(script, max_lead_in);
  ASSIGN_OR_RETURN(Lease room, job_.reserve(before.record));
  ASSIGN_OR_RETURN(copy_, Copy::Start(context, job_.caller.tenant(), std::move(room),
                                      std::move(identity), std::move(before), job_.cancelled));
  files_ = std::make_unique<FileCheck>(
      context, copy_->volumes(), DiskAccess{job_.session.id(), job_.caller.name(), job_.cancelled},
      job_.noise);
  return OkStatus();
}

Duration Runner::LeadIn(const Script& script, Duration max_lead_in) const {
  return std::clamp(TimeOf(script.step.start_time()) - reached_, Duration(), max_lead_in);
}

void Runner::DropCopy() {
  files_.reset();
  copy_.reset();
}

}  // namespace snapvm::server
