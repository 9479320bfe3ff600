#include "server/session/follower.h"

#include <algorithm>

#include "server/proxy/tls.h"
#include "server/session/policy.h"

namespace snapvm::server {
namespace {

// No more than the agent lets wait when it is short of memory, or the command would stall.
constexpr uint64_t kAcknowledgeBytes = 64 * kKiB;
constexpr int kAcknowledgePieces = 64;

// How long a silent command keeps its thread.
constexpr Duration kFollowLinger = std::chrono::milliseconds(200);

v1::Exit Sanitised(v1::Exit exit) {
  exit.set_status(std::clamp(exit.status(), 0, 255));
  exit.set_detail(Printable(exit.detail(), 1024));
  exit.mutable_shortages()->Truncate(std::min(exit.shortages_size(), 8));
  return exit;
}

// Acknowledges a command's output as it is taken. For one thread at a time.
class OutputRelay {
 public:
  // As RelayUntilExit, but returns nothing once the command has been silent for `patience`.
  StatusOr<std::optional<v1::Exit>> Run(vmm::AgentCall& call, std::optional<Duration> patience,
                                        const std::function<Status(agent::Reply&)>& take) {
    while (true) {
      StatusOr<agent::Reply> reply = call.Receive(patience ? After(*patience) : kNoDeadline);
      if (absl::IsDeadlineExceeded(reply.status())) return std::nullopt;
      RETURN_IF_ERROR(reply.status());
      const uint64_t size = reply->output().data().size();
      agent::Input input;
      input.set_acknowledged(reply->output().offset() + size);
      RETURN_IF_ERROR(take(*reply));
      unacknowledged_bytes_ += size;
      if (size > 0 && (unacknowledged_bytes_ >= kAcknowledgeBytes ||
                       ++unacknowledged_pieces_ >= kAcknowledgePieces)) {
        call.Send(input, kNoDeadline).IgnoreError();  // The next Receive tells of any trouble.
        unacknowledged_bytes_ = unacknowledged_pieces_ = 0;
      }
      if (reply->has_exit()) return Sanitised(reply->exit());
      if (reply->done()) return Error(v1::GUEST_ERROR, "the guest's agent gave no exit status");
    }
  }

 private:
  uint64_t unacknowledged_bytes_ = 0;
  int unacknowledged_pieces_ = 0;
};

// It is held by the thread that works on it or, while the command is silent, by its call. The end
// of the guest ends that call.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(std::shared_ptr<Session> session, std::shared_ptr<Guest> guest,
           std::shared_ptr<Command> command, Lease share)
      : share_(std::move(share)),
        session_(std::move(session)),
        guest_(std::move(guest)),
        command_(std::move(command)) {
    const records::Command record = command_->TakeMark().record;
    if (record.session_id() == session_->id()) step_ = record.step();
  }

  void Start(agent::Request request) {
    threads().StartWhenPossible(
        "command", [self = shared_from_this(), request = std::move(request)] {
          if (request.has_follow()) self->OnStarted();
          self->call_ = self->guest_->StartCall(request);
          // Most commands end soon after they start. Most that a snapshot has are asleep.
          self->Continue(request.has_follow() ? Duration::zero() : kFollowLinger);
        });
  }

 private:
  Threads& threads() const { return session_->context().threads; }

  void Continue(Duration patience) {
    if (!call_.ok()) return Finish(call_.status());
    const auto exit =
        relay_.Run(*call_, patience, [this](agent::Reply& reply) { return Take(reply); });
    if (!exit.ok()) return Finish(exit.status());
    if (*exit) return Finish(**exit);
    call_->WhenReady([self = shared_from_this()] {
      self->threads().StartWhenPossible("command", [self] { self->Continue(kFollowLinger); });
    });
  }

  Status Take(agent::Reply& reply) {
    RETURN_IF_ERROR(guest_->AwaitRelease());
    if (reply.pid() != 0 && !started_) {
      command_->SetStarted(reply.pid());
      OnStarted();
    }
    if (!reply.has_output()) return OkStatus();
    if (reply.output().offset() < session_->context().output_cap_bytes) {
      session_->Charge(reply.output().data().size());
    }
    return command_->Append(std::move(*reply.mutable_output()));
  }

  void Finish(const StatusOr<v1::Exit>& exit) {
    session_->policy().CommandEnded(*command_);
    // If the guest has gone, the session has dealt with its commands.
    if (!guest_->AwaitEnd(Clock::now()).ok() || ReasonOf(exit.status()) == v1::SESSION_FAILED)
      return;

    Ending ending{.step = step_, .command = command_, .last_state = command_->TakeMark()};
    v1::Command& info = *ending.last_state->record.mutable_info();
    SetExit(info, exit.ok() ? *exit : LostExit(ToStd(exit.status().message())));
    if (!exit.ok() && started_) {
      ending.outcome =
          Error(v1::STEP_INTERRUPTED, Cat("the command was lost: ", info.exit().detail()));
    } else if (!exit.ok()) {
      info.mutable_exit()->set_cause(v1::Exit::NOT_STARTED);
      ending.outcome = exit.status();
    }
    ending.listed = started_ && (info.detached() || !command_->has_readers());
    if (!Settle(std::move(ending)) || !exit.ok()) return;
    // Only now may the agent forget it: a snapshot that lacks this end must be able to ask again.
    const Deadline deadline = After(session_->context().hang_timeout);
    if (call_->Send(vmm::FinishInput(), deadline).ok()) call_->Receive(deadline).IgnoreError();
  }

  // A detached command's step is only to start it.
  void OnStarted() {
    started_ = true;
    if (!step_ || !command_->Describe().detached()) return;
    const StatusOr<v1::Step> step = session_->GetStep(*step_);
    if (step.ok() && step->state() == v1::Step::RUNNING) {
      command_->SetUnstored(Annotate(session_->Settle(guest_, {.step = step_}),
                                     "the command has started, but its snapshot is not stored"));
    }
  }

  bool Settle(Ending ending) {
    const Status status = session_->Settle(guest_, std::move(ending));
    if (status.ok()) return true;
    // The session tries again until there is room. Those who wait should know meanwhile.
    command_->SetFailure(Annotate(status, "the command has ended, but its snapshot is not stored"));
    while (command_->running()) {
      if (!guest_->AwaitEnd(After(std::chrono::seconds(1))).ok()) return false;
    }
    return true;
  }

  const Lease share_;
  const std::shared_ptr<Session> session_;
  const std::shared_ptr<Guest> guest_;
  const std::shared_ptr<Command> command_;
  StatusOr<vmm::AgentCall> call_;
  OutputRelay relay_;
  std::optional<uint64_t> step_;
  bool started_ = false;
};

}  // namespace

StatusOr<v1::Exit> RelayUntilExit(vmm::AgentCall& call,
                                  const std::function<Status(agent::Reply&)>& take) {
  ASSIGN_OR_RETURN(std::optional<v1::Exit> exit, OutputRelay().Run(call, std::nullopt, take));
  return *std::move(exit);
}

agent::Request RunRequest(const Context& context, const v1::Command& command,
                          v1::CommandSpec spec) {
  agent::Request request;
  request.mutable_run()->set_command_id(command.id());
  *request.mutable_run()->mutable_spec() = std::move(spec);
  if (command.trusts_authority()) request.mutable_run()->set_authority(context.tls->certificate());
  return request;
}

void RunAndFollow(std::shared_ptr<Session> session, std::shared_ptr<Guest> guest,
                  std::shared_ptr<Command> command, v1::CommandSpec spec, Lease share) {
  agent::Request request = RunRequest(session->context(), command->Describe(), std::move(spec));
  std::make_shared<Follower>(std::move(session), std::move(guest), std::move(command),
                             std::move(share))
      ->Start(std::move(request));
}

void FollowAgain(std::shared_ptr<Session> session, std::shared_ptr<Guest> guest,
                 std::shared_ptr<Command> command) {
  agent::Request request;
  request.mutable_follow()->set_command_id(command->id());
  request.mutable_follow()->set_offset(command->Describe().output_bytes());
  // Its share is a part of its guest's room.
  std::make_shared<Follower>(std::move(session), std::move(guest), std::move(command), Lease())
      ->Start(std::move(request));
}

}  // namespace snapvm::server
