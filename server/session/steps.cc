// Session: the beginning and the end of a step.

#include <algorithm>

#include "server/access/thinning.h"
#include "server/session/session.h"
#include "snapshot/roots.h"

namespace snapvm::server {

StatusOr<v1::Step> Session::RunStep(const StepIntent& intent,
                                    const std::function<Status(Guest&)>& work) {
  if (intent.request.earlier()) return AwaitStep(intent.request.earlier()->step());
  ASSIGN_OR_RETURN(const Use use, Wake());
  ASSIGN_OR_RETURN(const v1::Step step, BeginStep(use, intent));
  Ending ending{.step = step.number(), .outcome = work(*use.guest)};
  if (intent.input != nullptr) {
    ending.input = *intent.input;
    ending.input_pin = context_.volumes.pins().Add(snapshot::RootsOf(*intent.input));
  }
  RETURN_IF_ERROR(Settle(use.guest, std::move(ending)));
  return AwaitStep(step.number());
}

StatusOr<v1::Step> Session::BeginStep(const Use& use, const StepIntent& intent,
                                      records::Command* command) {
  RETURN_IF_ERROR(CheckLabels(intent.labels));
  RETURN_IF_ERROR(use.guest->disk_obstacle());
  v1::Step step;
  const auto edit = [&](SessionChange& change) {
    step = change.BeginStep(intent);
    if (command != nullptr) {
      command->set_session_id(id_);
      command->set_step(step.number());
      change.PutCommand(*command);
    }
    return OkStatus();
  };
  RETURN_IF_ERROR(Commit(edit, use.guest));
  return step;
}

Status Session::Settle(const std::shared_ptr<Guest>& guest, Ending ending) {
  const auto mine = std::make_shared<const Ending>(std::move(ending));
  const auto waiting = [&] {
    const std::lock_guard lock(mutex_);
    return std::find(endings_.begin(), endings_.end(), mine) != endings_.end();
  };
  {
    const std::lock_guard lock(mutex_);
    if (guest == guest_) endings_.push_back(mine);
  }
  // While we wait for the turn, its holder's snapshot may take our ending along.
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  if (waiting()) return SettleAll(guest);
  if (guest == this->guest()) return OkStatus();

  // The guest has gone. Its last snapshot may have had our ending.
  bool settled = mine->command != nullptr && !mine->command->running();
  if (mine->command == nullptr && mine->step) {
    ASSIGN_OR_RETURN(const v1::Step step, GetStep(*mine->step));
    settled = step.state() == v1::Step::DONE || step.state() == v1::Step::FAILED;
  }
  return settled ? OkStatus() : guest->AwaitReplacement();
}

StatusOr<v1::Step> Session::GetStep(uint64_t number) const {
  ASSIGN_OR_RETURN(std::optional<v1::Step> step,
                   context_.catalog.Find(snapshot::kSteps, snapshot::Key(id_, number)));
  if (step) return *std::move(step);
  return Error(v1::STEP_NOT_FOUND, Cat("session ", Quoted(name_), " has no step ", number,
                                       "; its latest is ", Describe().last_step()));
}

StatusOr<v1::Step> Session::AwaitStep(uint64_t number, const vmm::Cancelled& cancelled) const {
  const Deadline deadline = After(kMaxWait);
  while (true) {
    std::unique_lock lock(mutex_);
    const uint64_t seen = record_.last_event();
    lock.unlock();
    ASSIGN_OR_RETURN(v1::Step step, GetStep(number));
    RETURN_IF_ERROR(OutcomeOf(step));
    if (step.state() != v1::Step::RUNNING) return step;
    if (context_.stopping) return ShuttingDown();
    if (Clock::now() >= deadline || (cancelled && cancelled())) {
      return Error(v1::SESSION_BUSY, Cat("step ", number, " has not ended; try again later"));
    }
    AwaitEvent(seen, deadline, cancelled);
  }
}

StatusOr<v1::Step> Session::RecordStep(const StepIntent& intent, const Edit& edit,
                                       const std::function<void()>& then) {
  RETURN_IF_ERROR(CheckLabels(intent.labels));
  RETURN_IF_ERROR(CheckNotPausedAgainst(intent.request.caller(), Describe()));
  RETURN_IF_ERROR(Own(intent.request.caller()));
  uint64_t number = 0;
  const auto whole_edit = [&](SessionChange& change) -> Status {
    RETURN_IF_ERROR(edit(change));
    // The machine is not touched, so the latest snapshot serves unless steps have gone without one.
    const bool current =
        !uncaptured_ &&
        SettingsInForce(context_, record_.info()).snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP;
    const std::string snapshot = current || guest_ == nullptr ? change.info().head_snapshot() : "";
    number = change.AddWholeStep(intent, snapshot).number();
    last_use_ = Clock::now();
    return OkStatus();
  };
  RETURN_IF_ERROR(Record(whole_edit, then));
  return GetStep(number);
}

Status Session::Update(const v1::SessionSettings& changes, const StepIntent& intent) {
  RETURN_IF_ERROR(CheckMayThin(context_, tenant_, changes));
  const auto edit = [&](SessionChange& change) -> Status {
    v1::Session& info = change.info();
    ASSIGN_OR_RETURN(*info.mutable_settings(), ApplySettings(info.settings(), changes));
    return OkStatus();
  };
  return RecordStep(intent, edit).status();
}

}  // namespace snapvm::server
