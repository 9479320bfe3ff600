#include "server/replay/step_run.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "server/core/locks.h"
#include "server/machine/command.h"
#include "server/machine/command_requests.h"
#include "server/machine/file_steps.h"
#include "server/machine/guest.h"
#include "server/records/payload.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/replay/output_check.h"
#include "server/replay/recorded_network.h"
#include "server/replay/recording.h"
#include "server/replay/replayed_command.h"

namespace snapvm::server {
namespace {

using v1::StepReplay;

// How much longer than its original a detached command gets to print the same.
constexpr std::chrono::seconds kOutputGrace(20);
constexpr std::chrono::milliseconds kOutputPoll(20);

std::string Words(const std::string& enum_name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(enum_name), {{"_", " "}});
}

std::string Describe(const v1::Exit& exit) {
  const std::string cause = Cat(" (", Words(v1::Exit::Cause_Name(exit.cause())), ")");
  return Cat("exit ", exit.status(), exit.cause() == v1::Exit::EXITED ? "" : cause);
}

std::string Describe(const Status& status) {
  if (status.ok()) return "done";
  const v1::ErrorReason reason = ReasonOf(status);
  const bool plain = reason != v1::ERROR_REASON_UNSPECIFIED && reason != v1::SESSION_FAILED &&
                     reason != v1::GUEST_ERROR;
  return Cat("failed: ",
             plain ? Words(v1::ErrorReason_Name(reason)) : Printable(ToStd(status.message()), 256));
}

// Such a failure says nothing about the step, so it ends the replay and is no difference.
bool IsHostsFault(const Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  return reason == v1::STORE_DAMAGED || reason == v1::STORE_FULL || reason == v1::QUOTA_EXCEEDED;
}

class StepRun {
 public:
  StepRun(const StepRunOptions& options, const RecordedStep& recorded_step)
      : options_(options),
        step_(recorded_step),
        db_(options.db),
        copy_(options.copy),
        guest_(copy_.guest()),
        recorded_(Describe(OutcomeOf(recorded_step.step))) {}

  StatusOr<StepRunResult> Run() {
    StatusOr<LockedSnapshot> after = LockSnapshot(db_, step_.snapshot);
    if (after.ok()) {
      after_ = *std::move(after);
    } else if (ReasonOf(after.status()) != v1::SNAPSHOT_NOT_FOUND) {
      return after.status();
    }
    RETURN_IF_ERROR(copy_.network().Load(options_.session.id(), step_.step));
    copy_.SetTimeLimit(options_.time_limit + kMaxIdle);
    RETURN_IF_ERROR(LeadIn());
    copy_.SetTimeLimit(options_.time_limit);
    RETURN_IF_ERROR(step_.command ? RunCommand(*step_.command) : RunRequest());
    if (Status ended = guest_.AwaitEnd(Clock::now()); IsHostsFault(ended)) return ended;
    copy_.SetTimeLimit(kMaxWait);
    if (copy_.timed_out()) {
      replayed_ = Cat("still running after ", FormatDuration(options_.time_limit));
    } else if (!step_.output_limit) {
      RETURN_IF_ERROR(CompareFiles());
    }
    copy_.SetTimeLimit(kMaxStepTimeout);  // A chain waits here for a slow client.
    if (options_.cancelled()) return vmm::CallerGone();
    ASSIGN_OR_RETURN(const NetworkResult network, copy_.network().Result());
    Judge(network);
    return std::move(result_);
  }

 private:
  // Brings the copy from its snapshot, or its last step, to the start of this one. If the guest
  // fails meanwhile, the step will show it.
  Status LeadIn() {
    const Duration start = TimeOf(step_.step.start_time());
    result_.background = guest_.Ping().value_or(false);
    const Deadline rested = After(result_.background ? options_.lead_in : Duration());
    records::CommandTable table;
    if (after_ && !copy_.Running().empty()) {
      RETURN_IF_ERROR(snapshot::ReadBlob(db_.volumes(), after_->record.commands(), table));
    }
    for (ReplayedCommand& command : copy_.Running()) {
      ASSIGN_OR_RETURN(const std::optional<Command::State> original, Original(table, command.id()));
      if (!original) continue;
      ASSIGN_OR_RETURN(const std::optional<Duration> next,
                       command.Feed(db_.volumes(), *original, start, /*with_signals=*/false));
      if (next && *next < step_.end) {
        not_comparable_ = {StepReplay::OVERLAPPED,
                           Cat("command ", command.id(), " was sent input meanwhile")};
      }
    }
    if (guest_.AwaitEnd(rested).ok()) copy_.AdvanceClock(start).IgnoreError();
    return OkStatus();
  }

  // The step's own snapshot is asked first, since a rewind can give a command another life.
  StatusOr<std::optional<Command::State>> Original(const records::CommandTable& table,
                                                   const std::string& id) const {
    for (const records::Command& command : table.commands()) {
      if (command.info().id() == id) return StateOf(command);
    }
    return RecordedCommand(db_, options_.session, id);
  }

  Status RunRequest() {
    const auto produce = [&](const PayloadSink& send) {
      return ReadPayload(db_.volumes(), step_.payload.value_or(records::Blob()),
                         step_.request.has_copy_in(), send);
    };
    const Status status = step_.payload ? SendToGuest(guest_, step_.request, produce)
                                        : guest_.Call(step_.request, kNoDeadline).status();
    replayed_ = Describe(status);
    return IsHostsFault(status) ? status : OkStatus();
  }

  Status RunCommand(const Command::State& original) {
    const v1::Command& info = original.record.info();
    // The command may outlive this run, but not the copy.
    const auto output = std::make_shared<OutputCheck>(
        db_.volumes(), original.output, step_.output_limit, options_.ignore_rules,
        [&copy = copy_, cancelled = options_.cancelled] {
          return copy.timed_out() || cancelled();
        });
    ReplayedCommand& command =
        copy_.Run(info, step_.spec, [output](const v1::Output& piece) { output->Take(piece); });
    const bool started = command.AwaitStart();
    RETURN_IF_ERROR(
        command.Feed(db_.volumes(), original, step_.end, /*with_signals=*/true).status());

    const bool runs_on = step_.output_limit && started;
    if (runs_on) {
      const Deadline deadline = After(step_.end - TimeOf(info.start_time()) + kOutputGrace);
      while (!output->CaughtUp() && Clock::now() < deadline) {
        if (command.AwaitEnd(After(kOutputPoll))) break;
      }
      result_.replay.add_notes("it ran on after its step, so only its start and its first " +
                               FormatSize(*step_.output_limit) +
                               " of output were compared, and no files");
      replayed_ = "started";
    } else if (const auto end = command.AwaitEnd(kNoDeadline)) {
      replayed_ = end->ok() ? Describe(**end) : Describe(end->status());
    }
    if (!step_.step.has_error()) recorded_ = step_.output_limit ? "started" : Describe(info.exit());

    if (const uint64_t dropped = original.output.dropped_bytes(); dropped > 0 && !runs_on) {
      unproven_ = {
          StepReplay::OUTPUT_NOT_ON_RECORD,
          Cat(FormatSize(dropped), " of its output is not on record; the rest is the same")};
      if (!options_.ignore_rules.covers_output()) {
        recorded_ += Cat(", ", original.output.end(), " bytes of output");
        replayed_ += Cat(", ", command.output_bytes(), " bytes of output");
      }
    }
    const Status status = output->Finish(result_.replay);
    if (copy_.timed_out()) result_.replay.clear_outputs();
    return copy_.timed_out() ? OkStatus() : status;
  }

  Status CompareFiles() {
    constexpr char kRest[] = "; the rest is the same";
    if (!after_) {
      unproven_ = {StepReplay::NO_SNAPSHOT, Cat("it has no snapshot to compare files with", kRest)};
      return OkStatus();
    }
    const StatusOr<snapshot::Volume> disk = guest_.SaveDisk();
    if (IsHostsFault(disk.status())) return disk.status();
    Status status = disk.status();
    if (!after_->info().disk_synced()) {
      status = Error(v1::DISK_NOT_SYNCED, "the original's disk was not synced");
    }
    if (status.ok()) {
      status =
          options_.files.Compare(after_->record.disk(), snapshot::ToRecord(*disk), result_.replay);
      const v1::ErrorReason reason = ReasonOf(status);
      if (reason != v1::DISK_UNREADABLE && reason != v1::LIMIT_EXCEEDED) return status;
    }
    unproven_ = {StepReplay::FILES_UNREADABLE,
                 Cat("its files could not be compared (", status.message(), ")", kRest)};
    return OkStatus();
  }

  void CompareRequests(const NetworkResult& network) {
    StepReplay& replay = result_.replay;
    replay.set_answered_requests(network.answered);
    replay.mutable_requests()->Add(network.unknown.begin(), network.unknown.end());
    // A command that ran on was not followed to its end, and another process may have made them.
    if (network.unmade.empty() || step_.output_limit || network.gap) return;
    if (result_.background) {
      replay.add_notes(Cat("the copy did not ask for ", network.unmade[0].request(),
                           ", as an earlier step's process may have"));
      return;
    }
    for (const auto& unmade : network.unmade) {
      if (replay.requests_size() < kMaxRequestDifferences) *replay.add_requests() = unmade;
    }
  }

  // Why the step's use of the network keeps it from being compared, if it does.
  std::optional<std::string> NetworkObstacle(const NetworkResult& network, bool differs) const {
    if (network.gap) return network.gap;
    if (network.covers_step && !(network.refused && differs)) return std::nullopt;
    const v1::NetworkUse& used = step_.step.network();
    // A step's record misses a look-up that was allowed, and what a detached command did later. But
    // where it shows nothing, an attempt may as well have been a background process's.
    const bool own_attempt =
        network.refused && (used.refused() > 0 || !result_.background ||
                            (step_.command && step_.command->record.info().detached()));
    if (used.connections() > 0 ? network.refused || differs : own_attempt && differs) {
      return "it needed the network, which a copy does not have";
    }
    return std::nullopt;
  }

  void Judge(const NetworkResult& network) {
    StepReplay& replay = result_.replay;
    CompareRequests(network);
    if (recorded_ != replayed_) {
      replay.mutable_result()->set_recorded(recorded_);
      replay.mutable_result()->set_replayed(replayed_);
    }
    const bool differs = replay.has_result() || !replay.outputs().empty() ||
                         !replay.files().empty() || !replay.requests().empty();
    if (std::optional<std::string> cause = NetworkObstacle(network, differs)) {
      SetObstacle({StepReplay::NEEDED_NETWORK, *std::move(cause)}, replay);
    } else if (const std::optional<Obstacle>& obstacle = differs ? not_comparable_ : unproven_) {
      SetObstacle(*obstacle, replay);
    } else {
      replay.set_verdict(differs ? StepReplay::DIFFERENT : StepReplay::SAME);
      if (network.refused) replay.add_notes("the copy tried the network, and was refused");
      if (differs && result_.background)
        replay.add_notes("processes of earlier steps were running");
    }
  }

  const StepRunOptions& options_;
  const RecordedStep& step_;
  Database& db_;
  ReplayGuest& copy_;
  Guest& guest_;
  std::optional<LockedSnapshot> after_;

  StepRunResult result_;
  std::string recorded_;
  std::string replayed_;
  std::optional<Obstacle> not_comparable_;  // Why a difference would prove nothing.
  std::optional<Obstacle> unproven_;        // Why the lack of one would not.
};

}  // namespace

StatusOr<StepRunResult> RunStep(const StepRunOptions& options, const RecordedStep& recorded_step) {
  return StepRun(options, recorded_step).Run();
}

void SetObstacle(const Obstacle& obstacle, v1::StepReplay& replay) {
  replay.set_verdict(StepReplay::NOT_COMPARABLE);
  replay.set_obstacle(obstacle.kind);
  replay.add_notes(Printable(obstacle.cause));
  auto& notes = *replay.mutable_notes();
  std::rotate(notes.begin(), notes.end() - 1, notes.end());
}

}  // namespace snapvm::server
