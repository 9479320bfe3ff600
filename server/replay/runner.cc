#include "server/replay/runner.h"

#include <algorithm>

#include "proto/times.h"
#include "server/disk/compare.h"
#include "server/machine/guest.h"
#include "server/records/database.h"
#include "server/records/snapshots.h"
#include "server/replay/recording.h"
#include "server/replay/replayed_command.h"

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

Duration TimeLimit(const v1::ReplayRequest& request, const RecordedStep& recorded_step) {
  if (const Duration given = FromProto(request.step_timeout()); given > Duration()) return given;
  const Duration took = std::clamp<Duration>(
      recorded_step.end - TimeOf(recorded_step.step.start_time()), Duration(), kMaxStepTimeout);
  return std::min<Duration>(std::chrono::minutes(1) + kSlowdown * took, kMaxStepTimeout);
}

// An imported session may have another name here than its guest knew.
StatusOr<std::string> HostName(Database& db, const Session& session, const v1::Step& step) {
  for (const std::string& id : {step.snapshot(), step.snapshot_before()}) {
    ASSIGN_OR_RETURN(const std::optional<records::Snapshot> record,
                     db.catalog().Find(snapshot::kSnapshots, id));
    if (record && record->info().session_id() == session.id()) return record->info().session_name();
  }
  return session.name();
}

}  // namespace

StatusOr<v1::StepReplay> Runner::Run(uint64_t number) {
  ASSIGN_OR_RETURN(const RecordedStep recorded_step,
                   ReadRecordedStep(job_.deps.db, job_.session, number));
  ASSIGN_OR_RETURN(StepReplay replay,
                   job_.request.chain() ? RunInChain(recorded_step) : RunAlone(recorded_step));
  *replay.mutable_step() = recorded_step.step;
  return replay;
}

// The original's processes ran on between its snapshot and the step, and the step may depend on
// that, as on a server that has come up. Few do, so the wait is spent only on a second try.
StatusOr<v1::StepReplay> Runner::RunAlone(const RecordedStep& recorded_step) {
  if (recorded_step.obstacle) return NotComparable(*recorded_step.obstacle);
  const Lease cleanup([this] { DropCopy(); });
  ASSIGN_OR_RETURN(StepRunResult first, Try(recorded_step, Duration()));
  const Duration lead_in = LeadIn(recorded_step, kMaxIdle);
  if (first.replay.verdict() != StepReplay::DIFFERENT || !first.background ||
      lead_in < kMinLeadIn || copy_->timed_out()) {
    return std::move(first.replay);
  }
  DropCopy();
  ASSIGN_OR_RETURN(StepRunResult second, Try(recorded_step, kMaxIdle));
  if (second.replay.verdict() != StepReplay::SAME) return std::move(first.replay);
  second.replay.add_notes(
      Cat("it differed at once, but not after the processes of earlier steps "
          "had run for ",
          FormatDuration(lead_in), ", as they had on record"));
  return std::move(second.replay);
}

// After a step that the copy could not follow, the chain starts again from the record.
StatusOr<v1::StepReplay> Runner::RunInChain(const RecordedStep& recorded_step) {
  if (recorded_step.obstacle) {
    if (TouchesMachine(recorded_step.step)) DropCopy();
    return NotComparable(*recorded_step.obstacle);
  }
  const bool restarts = copy_ == nullptr && chain_begun_;
  ASSIGN_OR_RETURN(StepRunResult result, Try(recorded_step, kMaxLeadInOfChain));
  if (copy_ == nullptr) return std::move(result.replay);
  if (restarts) result.replay.add_notes("the chain starts again here, from the recorded snapshot");
  chain_begun_ = true;
  reached_ = recorded_step.end;
  const StepReplay::Obstacle obstacle = result.replay.obstacle();
  const bool dead =
      !copy_->guest().AwaitEnd(Clock::now()).ok() || copy_->guest().WaitForVm(Clock::now()).ok();
  const bool strayed = obstacle == StepReplay::NEEDED_NETWORK || obstacle == StepReplay::OVERLAPPED;
  if (dead || (strayed && !recorded_step.step.snapshot().empty())) DropCopy();
  return std::move(result.replay);
}

StatusOr<StepRunResult> Runner::Try(const RecordedStep& recorded_step, Duration max_lead_in) {
  if (copy_ == nullptr) {
    if (recorded_step.no_start) return StepRunResult{NotComparable(*recorded_step.no_start)};
    const Status status = StartCopy(recorded_step, max_lead_in);
    if (ReasonOf(status) == v1::SNAPSHOT_NOT_FOUND) {
      return StepRunResult{
          NotComparable({StepReplay::NO_SNAPSHOT, "the snapshot before it is gone"})};
    }
    if (ReasonOf(status) == v1::SNAPSHOT_INCOMPATIBLE) {
      return StepRunResult{NotComparable({StepReplay::NO_SNAPSHOT, std::string(status.message())})};
    }
    RETURN_IF_ERROR(status);
  }
  return RunStep({.db = job_.deps.db,
                  .session = job_.session,
                  .ignore_rules = job_.ignore_rules,
                  .copy = *copy_,
                  .files = *files_,
                  .cancelled = job_.cancelled,
                  .time_limit = TimeLimit(job_.request, recorded_step),
                  .lead_in = LeadIn(recorded_step, max_lead_in)},
                 recorded_step);
}

Status Runner::StartCopy(const RecordedStep& recorded_step, Duration max_lead_in) {
  ASSIGN_OR_RETURN(LockedSnapshot before,
                   LockSnapshot(job_.deps.db, recorded_step.step.snapshot_before()));
  reached_ = TimeOf(before.info().create_time());
  Identity identity{.session_id = job_.session.id()};
  ASSIGN_OR_RETURN(identity.host_name, HostName(job_.deps.db, job_.session, recorded_step.step));
  identity.clock = TimeOf(recorded_step.step.start_time()) - LeadIn(recorded_step, max_lead_in);
  ASSIGN_OR_RETURN(Lease room, job_.reserve(before.record));
  ASSIGN_OR_RETURN(copy_,
                   ReplayGuest::Start(job_.deps, job_.caller.tenant(), std::move(room),
                                      std::move(identity), std::move(before), job_.cancelled));
  files_ = std::make_unique<FileCheck>(
      job_.deps.disk_readers, copy_->volumes(),
      DiskAccess{job_.session.id(), job_.caller.name(), job_.cancelled}, job_.ignore_rules);
  return OkStatus();
}

Duration Runner::LeadIn(const RecordedStep& recorded_step, Duration max_lead_in) const {
  return std::clamp(TimeOf(recorded_step.step.start_time()) - reached_, Duration(), max_lead_in);
}

void Runner::DropCopy() {
  files_.reset();
  copy_.reset();
}

}  // namespace snapvm::server
