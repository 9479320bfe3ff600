#include "server/session/follower.h"

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "server/machine/output_relay.h"

namespace snapvm::server {
namespace {

// How long a silent command keeps its thread.
constexpr Duration kFollowLinger = std::chrono::milliseconds(200);

}  // namespace

// It is held by the thread that works on it or, while the command is silent, by its call. The end
// of the guest ends that call.
class CommandFollowers::Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(CommandFollowers& owner, std::shared_ptr<Guest> guest, std::shared_ptr<Command> command,
           Lease share)
      : share_(std::move(share)),
        owner_(owner),
        record_(owner.record_.Retain()),
        guest_(std::move(guest)),
        command_(std::move(command)) {
    const records::Command record = command_->GetState().record;
    if (record.session_id() == record_->id()) step_ = record.step();
  }

  void Start(agent::Request request) {
    owner_.threads_.StartWhenPossible(
        "command", [self = shared_from_this(), request = std::move(request)] {
          if (request.has_follow()) self->OnStarted();
          self->call_ = self->guest_->StartCall(request);
          // Most commands end soon after they start. Most that a snapshot has are asleep.
          self->Continue(request.has_follow() ? Duration::zero() : kFollowLinger);
        });
  }

 private:
  void Continue(Duration timeout) {
    if (!call_.ok()) return Finish(call_.status());
    const auto exit =
        relay_.Run(*call_, timeout, [this](agent::Reply& reply) { return Take(reply); });
    if (!exit.ok()) return Finish(exit.status());
    if (*exit) return Finish(**exit);
    call_->WhenReady([self = shared_from_this()] {
      self->owner_.threads_.StartWhenPossible("command", [self] { self->Continue(kFollowLinger); });
    });
  }

  Status Take(agent::Reply& reply) {
    RETURN_IF_ERROR(guest_->AwaitThaw());
    if (reply.pid() != 0 && !started_) {
      command_->SetStarted(reply.pid());
      OnStarted();
    }
    if (!reply.has_output()) return OkStatus();
    if (reply.output().offset() < owner_.options_.output_cap_bytes) {
      record_->Charge(reply.output().data().size());
    }
    return command_->Append(std::move(*reply.mutable_output()));
  }

  void Finish(const StatusOr<v1::Exit>& exit) {
    owner_.policy_.CommandEnded(*command_);
    // If the guest has gone, the session has dealt with its commands.
    if (!guest_->AwaitEnd(Clock::now()).ok() || ReasonOf(exit.status()) == v1::SESSION_FAILED)
      return;

    Completion completion{.step = step_, .command = command_, .last_state = command_->GetState()};
    v1::Command& info = *completion.last_state->record.mutable_info();
    SetExit(info, exit.ok() ? *exit : LostExit(ToStd(exit.status().message())));
    if (!exit.ok() && started_) {
      completion.outcome =
          Error(v1::STEP_INTERRUPTED, Cat("the command was lost: ", info.exit().detail()));
    } else if (!exit.ok()) {
      info.mutable_exit()->set_cause(v1::Exit::NOT_STARTED);
      completion.outcome = exit.status();
    }
    completion.listed = started_ && (info.detached() || !command_->has_readers());
    if (!Complete(std::move(completion)) || !exit.ok()) return;
    // Only now may the agent forget it: a snapshot that lacks this end must be able to ask again.
    const Deadline deadline = After(owner_.options_.hang_timeout);
    if (call_->Send(vmm::FinishInput(), deadline).ok()) call_->Receive(deadline).IgnoreError();
  }

  // A detached command's step is only to start it.
  void OnStarted() {
    started_ = true;
    if (!step_ || !command_->Describe().detached()) return;
    const StatusOr<v1::Step> step = record_->GetStep(*step_);
    if (step.ok() && step->state() == v1::Step::RUNNING) {
      command_->SetUnstored(Annotate(owner_.queue_.Complete(guest_, {.step = step_}),
                                     "the command has started, but its snapshot is not stored"));
    }
  }

  bool Complete(Completion completion) {
    const Status status = owner_.queue_.Complete(guest_, std::move(completion));
    if (status.ok()) return true;
    // The session tries again until there is room. Those who wait should know meanwhile.
    command_->SetFailure(Annotate(status, "the command has ended, but its snapshot is not stored"));
    while (command_->running()) {
      if (!guest_->AwaitEnd(After(std::chrono::seconds(1))).ok()) return false;
    }
    return true;
  }

  const Lease share_;
  CommandFollowers& owner_;
  const std::shared_ptr<SessionRecord> record_;  // Keeps the session, and so owner_.
  const std::shared_ptr<Guest> guest_;
  const std::shared_ptr<Command> command_;
  StatusOr<vmm::AgentCall> call_;
  OutputRelay relay_;
  std::optional<uint64_t> step_;
  bool started_ = false;
};

void CommandFollowers::Start(std::shared_ptr<Guest> guest, std::shared_ptr<Command> command,
                             agent::Request run, Lease share) {
  std::make_shared<Follower>(*this, std::move(guest), std::move(command), std::move(share))
      ->Start(std::move(run));
}

void CommandFollowers::Resume(const std::shared_ptr<Guest>& guest) {
  for (const std::shared_ptr<Command>& command : guest->restored_commands()) {
    agent::Request request;
    request.mutable_follow()->set_command_id(command->id());
    request.mutable_follow()->set_offset(command->Describe().output_bytes());
    // Its share is a part of its guest's reservation.
    Start(guest, command, std::move(request), Lease());
  }
}

}  // namespace snapvm::server
