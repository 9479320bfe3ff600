#include "tests/fake/agent.h"

#include <algorithm>
#include <csignal>
#include <future>
#include <list>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "tests/fake/files.h"
#include "tests/fake/shell.h"

namespace snapvm::fake {
namespace {

// What a pipe holds.
constexpr size_t kMaxUnreadInputBytes = 64 * kKiB;
constexpr std::chrono::milliseconds kAbandonCheckInterval(50);

void Acknowledge(Command& command, uint64_t offset) {
  command.acknowledged = std::clamp(offset, command.acknowledged, command.output_bytes);
  std::erase_if(command.output, [&](const Chunk& chunk) {
    return chunk.offset + chunk.data.size() <= command.acknowledged;
  });
}

// The output at `offset`, which it moves on, or else the exit.
guest::v1::Reply NextReply(const Command& command, uint64_t& offset) {
  guest::v1::Reply reply;
  offset = std::max(offset, command.acknowledged);
  for (const Chunk& chunk : command.output) {
    if (chunk.offset + chunk.data.size() <= offset) continue;
    v1::Output& output = *reply.mutable_output();
    output.set_stream(static_cast<v1::Output::Stream>(chunk.stream));
    output.set_offset(offset);
    output.set_data(chunk.data.substr(offset - chunk.offset));
    offset += output.data().size();
    return reply;
  }
  SNAPVM_CHECK(command.ended() && reply.mutable_exit()->ParseFromString(command.exit));
  return reply;
}

}  // namespace

Agent::Agent(State state, Fd socket, std::shared_ptr<vmm::Disk> disk, uint64_t disk_bytes,
             Observer& observer)
    : observer_(observer),
      disk_bytes_(disk_bytes),
      boot_time_(Clock::now() - Duration(state.uptime + 1)),
      channel_(vmm::GuestChannel::Start(std::move(socket))),
      disk_(std::move(disk)),
      state_(std::move(state)),
      runner_([this] { RunCommands(); }),
      acceptor_([this] { AcceptCalls(); }) {}

void Agent::Shutdown() {
  End("the VM was destroyed");
  runner_.join();
  acceptor_.join();
  disk_.reset();
}

void Agent::End(const std::string& reason) {
  // First, so that no call can answer that the VM has ended.
  channel_->Close();
  const MutexLock lock(mutex_);
  if (!end_reason_) end_reason_ = reason;
  changed_.notify_all();
}

StatusOr<std::string> Agent::WaitForEnd(Deadline deadline) {
  MutexLock lock(mutex_);
  while (!end_reason_) {
    if (Clock::now() >= deadline) return absl::DeadlineExceededError("the VM still runs");
    changed_.wait_until(lock, deadline);
  }
  return *end_reason_;
}

Status Agent::WhileStopped(const std::function<Status(std::string)>& work) {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(Await(lock, [this] {
    mutex_.AssumeHeld();
    return !syncing_;
  }));
  stopped_ = true;
  state_.uptime = Uptime();
  std::string serialized = Serialize(state_);
  lock.unlock();
  Status status = work(std::move(serialized));
  lock.lock();
  stopped_ = false;
  changed_.notify_all();
  return status;
}

bool Agent::IsLive() {
  const MutexLock lock(mutex_);
  return !end_reason_;
}

bool Agent::IsNamed(std::string_view name) {
  const MutexLock lock(mutex_);
  return name == state_.host_name || name == state_.session_id;
}

void Agent::SetDelay(Duration delay) {
  const MutexLock lock(mutex_);
  delay_ = delay;
  changed_.notify_all();
}

void Agent::Wake() {
  const MutexLock lock(mutex_);
  changed_.notify_all();
}

std::optional<std::string> Agent::ReadFile(const std::string& path) {
  const MutexLock lock(mutex_);
  const StatusOr<File*> file = FindRegular(state_.files, path, "read");
  return file.ok() ? std::optional((*file)->content) : std::nullopt;
}

Status Agent::Await(MutexLock& lock, const std::function<bool()>& ready, Deadline deadline) {
  while (!end_reason_) {
    if (!stopped_ && (!ready || ready())) return OkStatus();
    if (Clock::now() >= deadline) return absl::DeadlineExceededError("not ready in time");
    changed_.wait_until(lock, deadline);
  }
  return absl::UnavailableError("the VM has ended");
}

int64_t Agent::Uptime() const { return (Clock::now() - boot_time_).count(); }

void Agent::RunCommands() {
  MutexLock lock(mutex_);
  const auto thawed = [this] {
    mutex_.AssumeHeld();
    return freezes_.empty();
  };
  while (Await(lock, thawed).ok()) {
    const int64_t now = Uptime();
    bool moved = false;
    Deadline next = kNoDeadline;
    const auto is_due = [&](int64_t time) {
      if (time > now) next = std::min(next, boot_time_ + Duration(time));
      return time <= now;
    };
    for (auto& [id, command] : state_.commands) {
      if (command.ended()) continue;
      if (command.timeout != 0 && is_due(command.start_time + command.timeout)) {
        EndCommand(command, v1::Exit::TIMED_OUT, 124, SIGKILL,
                   "the command timed out after " + FormatDuration(Duration(command.timeout)));
        moved = true;
      } else if (!observer_.IsHeld(command.text)) {
        const Progress progress = Step(command, state_, now);
        if (progress == Progress::kPowerOff) {
          lock.unlock();
          return End("the guest powered off");
        }
        moved |= progress == Progress::kMoved;
        is_due(command.wake_time);
      }
    }
    if (moved) {
      changed_.notify_all();
    } else {
      changed_.wait_until(lock, next);
    }
  }
}

void Agent::AcceptCalls() {
  // Their destructors wait for their threads.
  std::list<std::future<void>> calls;
  while (true) {
    StatusOr<std::unique_ptr<vmm::ListenableStream>> stream = channel_->Accept(kNoDeadline);
    if (!stream.ok()) return;
    std::erase_if(calls, [](const std::future<void>& call) {
      return call.wait_for(Duration(0)) == std::future_status::ready;
    });
    auto call = std::make_unique<Call>(*std::move(stream));
    const StatusOr<Request> request = call->ReceiveRequest();
    StatusOr<Work> work = request.ok() ? Admit(*request, *call) : request.status();
    if (!work.ok() || !*work) {
      call->Finish(work.status());
      continue;
    }
    calls.push_back(std::async(
        std::launch::async,
        [call = std::move(call), rest = *std::move(work)] { call->Finish(rest(*call)); }));
  }
}

StatusOr<Agent::Work> Agent::Admit(const Request& request, Call& call) {
  MutexLock lock(mutex_);
  for (const Deadline arrival = Clock::now(); !end_reason_ && Clock::now() < arrival + delay_;) {
    changed_.wait_until(lock, arrival + delay_);
  }
  RETURN_IF_ERROR(Await(lock));
  changed_.notify_all();
  switch (request.call_case()) {
    case Request::kActivate:
      Activate(request.activate());
      return Work();
    case Request::kPing:
      call.result().set_workload_running(std::ranges::any_of(
          state_.commands, [](const auto& entry) { return !entry.second.ended(); }));
      return Work();
    case Request::kSync:
      return [this](Call&) { return Sync(); };
    case Request::kFreeze:
      freezes_.insert(++last_number_);
      return [this, number = last_number_](Call& open) { return Freeze(number, open); };
    case Request::kRun: {
      const std::string& id = request.run().command_id();
      if (state_.commands.contains(id)) {
        return Error(v1::INVALID_REQUEST, Cat("the guest has a command ", Quoted(id), " already"));
      }
      const Command& command = state_.commands[id] =
          NewCommand(request.run().spec(), directory_, state_, Uptime());
      observer_.OnRun(command.text);
      guest::v1::Reply started;
      if (!command.ended()) started.set_pid(command.pid);
      return [this, id, started](Call& open) {
        if (started.pid() != 0) RETURN_IF_ERROR(open.Send(started));
        return Follow(id, 0, open);
      };
    }
    case Request::kFollow:
      return [this, follow = request.follow()](Call& open) {
        return Follow(follow.command_id(), follow.offset(), open);
      };
    case Request::kWriteInput:
      return [this, input = request.write_input()](Call& open) { return WriteInput(input, open); };
    case Request::kSignal:
      RETURN_IF_ERROR(Signal(request.signal()));
      return Work();
    case Request::kGrowDisk:
      return Work();
    case Request::kResize:
      RETURN_IF_ERROR(FindCommand(request.resize().command_id()).status());
      return Error(v1::INVALID_REQUEST, "the command has no terminal");
    default:
      return [this, request](Call& open) { return ServeFileCall(request, open); };
  }
}

StatusOr<Command*> Agent::FindCommand(const std::string& id) {
  const auto entry = state_.commands.find(id);
  if (entry != state_.commands.end()) return &entry->second;
  return Error(v1::COMMAND_NOT_FOUND, Cat("the guest has no command ", Quoted(id)));
}

// Unlike the real agent, it ends the commands that it forgets.
void Agent::Activate(const guest::v1::Activate& request) {
  state_.host_name = request.host_name();
  state_.session_id = request.session_id();
  directory_ = Absolute("/root", request.defaults().directory());
  const auto unwanted = [&](const auto& entry) {
    return std::ranges::count(request.command_ids(), entry.first) == 0;
  };
  std::erase_if(state_.commands, unwanted);
  std::erase_if(followers_, unwanted);
  freezes_.clear();
}

Status Agent::Signal(const guest::v1::Signal& request) {
  ASSIGN_OR_RETURN(Command* const command, FindCommand(request.command_id()));
  const int signal = request.signal();
  if (signal < 1 || signal >= NSIG) {
    return Error(v1::INVALID_REQUEST, Cat("there is no signal ", signal, "; use 1 to 64"));
  }
  if (command->ended()) return Error(v1::COMMAND_CLOSED, "the command has ended");
  EndCommand(*command, v1::Exit::SIGNALED, 128 + signal, signal,
             Cat("the command was killed by signal ", signal));
  return OkStatus();
}

Status Agent::Sync() {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(Await(lock, [this] {
    mutex_.AssumeHeld();
    return !syncing_;
  }));
  syncing_ = true;
  std::string durable = SerializeDurable(state_.files);
  lock.unlock();
  Status status = durable == on_disk_ ? OkStatus() : SaveFiles(*disk_, disk_bytes_, durable);
  on_disk_ = std::move(durable);
  if (!status.ok()) End(Cat("the disk failed: ", status.message()));
  lock.lock();
  syncing_ = false;
  changed_.notify_all();
  return status;
}

Status Agent::Freeze(uint64_t number, Call& call) {
  Status status = call.Send(guest::v1::Reply());
  if (status.ok()) status = call.Receive().status();
  const MutexLock lock(mutex_);
  // As in a restored copy, nothing runs once the connection is over.
  if (!absl::IsUnavailable(status)) freezes_.erase(number);
  changed_.notify_all();
  return status;
}

Status Agent::Follow(const std::string& id, uint64_t offset, Call& call) {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(Await(lock));
  ASSIGN_OR_RETURN(Command* const command, FindCommand(id));
  if (offset < command->acknowledged || offset > command->output_bytes) {
    return Error(v1::INVALID_REQUEST,
                 Cat("the guest has the command's output from byte ", command->acknowledged, " to ",
                     command->output_bytes, ", not from ", offset));
  }
  Acknowledge(*command, offset);
  const uint64_t number = ++last_number_;
  followers_[id] = {.number = number};
  changed_.notify_all();
  lock.unlock();

  // While there is one, `command` exists.
  const auto follower = [this, id, number]() -> Follower* {
    mutex_.AssumeHeld();
    const auto entry = followers_.find(id);
    return entry != followers_.end() && entry->second.number == number ? &entry->second : nullptr;
  };
  call.Listen([this, follower, command](const StatusOr<guest::v1::Input>& input) {
    const MutexLock listening(mutex_);
    Follower* const self = follower();
    if (self == nullptr) return;
    if (input.ok()) Acknowledge(*command, input->acknowledged());
    self->finished |= input.ok() && input->finish();
    self->abandoned.Update(input.status());
    changed_.notify_all();
  });

  for (bool exit_sent = false;;) {
    lock.lock();
    RETURN_IF_ERROR(Await(lock, [&] {
      const Follower* const self = follower();
      if (self == nullptr || !self->abandoned.ok()) return true;
      if (exit_sent) return self->finished;
      return std::max(offset, command->acknowledged) < command->output_bytes || command->ended();
    }));
    if (follower() == nullptr) return absl::CancelledError("another call follows the command");
    if (exit_sent && follower()->finished) {
      followers_.erase(id);
      state_.commands.erase(id);
      return OkStatus();
    }
    RETURN_IF_ERROR(follower()->abandoned);
    const guest::v1::Reply reply = NextReply(*command, offset);
    exit_sent = reply.has_exit();
    lock.unlock();
    RETURN_IF_ERROR(call.Send(reply));
  }
}

Status Agent::WriteInput(const guest::v1::WriteInput& request, Call& call) {
  const auto has_room = [&] {
    mutex_.AssumeHeld();
    const StatusOr<Command*> command = FindCommand(request.command_id());
    return !command.ok() || (*command)->input.size() < kMaxUnreadInputBytes;
  };
  MutexLock lock(mutex_);
  while (absl::IsDeadlineExceeded(Await(lock, has_room, After(kAbandonCheckInterval)))) {
    lock.unlock();
    if (call.Abandoned()) return absl::CancelledError("the call was abandoned");
    lock.lock();
  }
  ASSIGN_OR_RETURN(Command* const command, FindCommand(request.command_id()));
  std::string_view data = request.data();
  if (request.has_offset()) {
    if (request.offset() > command->input_bytes) {
      return Error(v1::INVALID_REQUEST, Cat("the command has had ", command->input_bytes,
                                            " bytes of input, not ", request.offset()));
    }
    data.remove_prefix(std::min<uint64_t>(data.size(), command->input_bytes - request.offset()));
    // A retry of a call that succeeded does so again.
    if (data.empty() && (request.close() ? !command->input_open : !request.data().empty())) {
      return OkStatus();
    }
  }
  if (command->ended()) return Error(v1::COMMAND_CLOSED, "the command has ended");
  if (!command->input_open) return Error(v1::COMMAND_CLOSED, "the command's input is closed");
  command->input += data;
  command->input_bytes += data.size();
  command->input_open = !request.close();
  changed_.notify_all();
  return OkStatus();
}

}  // namespace snapvm::fake
