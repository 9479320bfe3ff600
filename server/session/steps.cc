#include "server/session/steps.h"

#include <cstdint>
#include <string>
#include <utility>

#include "server/access/thinning.h"
#include "server/core/validation.h"
#include "server/records/session_state.h"
#include "server/session/update.h"
#include "snapshot/roots.h"

namespace snapvm::server {

StatusOr<v1::Step> Steps::Begin(const GuestHandle& handle, const StepIntent& intent,
                                records::Command* command) {
  RETURN_IF_ERROR(CheckLabels(intent.labels));
  RETURN_IF_ERROR(handle.guest->disk_stall());
  v1::Step step;
  const auto edit = [&](SessionChange& change) {
    step = change.BeginStep(intent);
    if (command != nullptr) {
      command->set_session_id(record_.id());
      command->set_step(step.number());
      change.PutCommand(*command);
    }
    return OkStatus();
  };
  RETURN_IF_ERROR(slot_.Commit(handle.guest, edit));
  return step;
}

StatusOr<v1::Step> Steps::Run(const StepIntent& intent, const std::function<Status(Guest&)>& work) {
  if (intent.request.earlier()) return record_.AwaitStep(intent.request.earlier()->step());
  ASSIGN_OR_RETURN(const GuestHandle handle, lifecycle_.Wake());
  ASSIGN_OR_RETURN(const v1::Step step, Begin(handle, intent));
  Completion completion{.step = step.number(), .outcome = work(*handle.guest)};
  if (intent.input != nullptr) {
    completion.input = *intent.input;
    completion.input_pin = volumes_.pins().Add(snapshot::RootsOf(*intent.input));
  }
  RETURN_IF_ERROR(queue_.Complete(handle.guest, std::move(completion)));
  return record_.AwaitStep(step.number());
}

Status Steps::Update(const v1::UpdateSessionRequest& update, const StepIntent& intent) {
  RETURN_IF_ERROR(CheckMayThin(tokens_, record_.tenant(), update.settings()));
  RETURN_IF_ERROR(CheckLabels(intent.labels));
  v1::Session trial = record_.Describe();
  RETURN_IF_ERROR(ApplyUpdate(trial, update));
  const auto edit = [&](SessionChange& change) -> Status {
    v1::Session& info = change.info();
    const bool ttl_had_stopped = HasTtlStopped(info);
    RETURN_IF_ERROR(ApplyUpdate(info, update));
    if (update.settings().has_ttl() || HasTtlStopped(info) != ttl_had_stopped)
      change.RenewLifetime();
    if (info.pause_reason() == v1::Session::STANDBY && !info.settings().auto_resume()) {
      change.SetPauseReason(v1::Session::REQUESTED);
    }
    if (!update.set_session_labels().empty() || !update.remove_session_labels().empty() ||
        !update.settings().environment().empty()) {
      change.MarkRelabelled();
    }
    return OkStatus();
  };
  ASSIGN_OR_RETURN(const Lease quota,
                   lifecycle_.ReserveSize(intent.request.caller(), update.machine()));
  if (update.machine().disk_bytes() > trial.machine().disk_bytes()) {
    StepIntent growth = intent;
    growth.kind = v1::Step::GROW_DISK;
    ASSIGN_OR_RETURN(const bool grown,
                     lifecycle_.GrowDisk(update.machine().disk_bytes(), growth, edit));
    if (grown) return OkStatus();
  }
  return CommitWholeStep(intent, edit).status();
}

StatusOr<v1::Step> Steps::SetPolicy(SessionPolicy::Change change, const v1::Policy& given,
                                    StepIntent intent) {
  if (intent.request.earlier()) return record_.GetStep(intent.request.earlier()->step());
  if (record_.throw_away()) {
    return Error(v1::SESSION_READ_ONLY, Cat("session ", Quoted(record_.name()), " is a throw-away ",
                                            "copy, which never has a network; make a fork"));
  }
  // Before its policy is read, which a pull could replace until then.
  RETURN_IF_ERROR(sharing_.Claim(intent.request.caller()));
  return policy_.Set(
      change, given, intent.request.caller(),
      [&](std::string summary, const SessionRecord::Edit& edit, const std::function<void()>& then) {
        intent.summary = std::move(summary);
        return CommitWholeStep(intent, edit, then);
      });
}

StatusOr<v1::Step> Steps::CommitWholeStep(const StepIntent& intent, const SessionRecord::Edit& edit,
                                          const std::function<void()>& then) {
  RETURN_IF_ERROR(CheckLabels(intent.labels));
  RETURN_IF_ERROR(CheckNotPausedAgainst(intent.request.caller(), record_.Describe()));
  RETURN_IF_ERROR(sharing_.Claim(intent.request.caller()));
  uint64_t number = 0;
  const auto whole_edit = [&](SessionChange& change) -> Status {
    // The machine is not touched, so the latest snapshot serves unless steps have gone without one.
    const bool current =
        !queue_.lag().steps_ended &&
        queue_.SettingsFor(change.info()).snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP;
    RETURN_IF_ERROR(edit(change));
    const bool running = change.info().state() == v1::Session::RUNNING;
    const std::string snapshot = current || !running ? change.info().head_snapshot() : "";
    number = change.AddWholeStep(intent, snapshot).number();
    slot_.Touch();
    return OkStatus();
  };
  RETURN_IF_ERROR(record_.Commit(whole_edit, {.then = then}));
  return record_.GetStep(number);
}

}  // namespace snapvm::server
