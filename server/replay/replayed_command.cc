#include "server/replay/replayed_command.h"

#include <algorithm>
#include <utility>

#include "base/thread.h"
#include "server/machine/command_requests.h"
#include "server/machine/output_log.h"
#include "server/machine/output_relay.h"
#include "server/replay/recording.h"

namespace snapvm::server {
namespace {

// How long a command may be silent, or leave its input unread, before it is taken to have gone
// another way than its original.
constexpr std::chrono::seconds kPatience(5);

}  // namespace

ReplayedCommand::ReplayedCommand(Guest& guest, const v1::Command& original, agent::Request run,
                                 Sink sink)
    : guest_(guest), id_(original.id()), fed_time_(TimeOf(original.start_time())) {
  Start(std::move(run), std::move(sink));
}

ReplayedCommand::ReplayedCommand(Guest& guest, const Command::State& restored, Duration time)
    : guest_(guest),
      id_(restored.record.info().id()),
      fed_time_(time),
      fed_bytes_(restored.input.end()),
      started_(true),
      output_bytes_(restored.output.end()) {
  agent::Request request;
  request.mutable_follow()->set_command_id(id_);
  request.mutable_follow()->set_offset(output_bytes_);
  Start(std::move(request), [](const v1::Output&) {});
}

void ReplayedCommand::Start(agent::Request request, Sink sink) {
  StatusOr<std::jthread> thread =
      StartThread("rerun", [this, request = std::move(request), sink = std::move(sink)] {
        StatusOr<v1::Exit> end = Follow(request, sink);
        const MutexLock lock(mutex_);
        end_ = std::move(end);
        changed_.notify_all();
      });
  if (thread.ok()) {
    thread_ = *std::move(thread);
  } else {
    const MutexLock lock(mutex_);
    end_.emplace(thread.status());
  }
}

StatusOr<v1::Exit> ReplayedCommand::Follow(const agent::Request& request, const Sink& sink) {
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest_.StartCall(request));
  const auto take = [&](agent::Reply& reply) {
    if (reply.has_output()) sink(reply.output());
    const MutexLock lock(mutex_);
    if (reply.pid() != 0) started_ = true;
    output_bytes_ += reply.output().data().size();
    changed_.notify_all();
    return OkStatus();
  };
  ASSIGN_OR_RETURN(v1::Exit exit, RelayUntilExit(call, take));
  // The agent remembers only so many commands.
  if (call.Send(vmm::FinishInput(), kNoDeadline).ok()) call.Receive(kNoDeadline).IgnoreError();
  return exit;
}

uint64_t ReplayedCommand::output_bytes() const {
  const MutexLock lock(mutex_);
  return output_bytes_;
}

bool ReplayedCommand::AwaitStart() {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return started_ || end_; });
  return started_;
}

std::optional<StatusOr<v1::Exit>> ReplayedCommand::AwaitEnd(Deadline deadline) {
  MutexLock lock(mutex_);
  changed_.wait_until(lock, deadline,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return end_.has_value(); });
  return end_;
}

StatusOr<std::optional<Duration>> ReplayedCommand::Feed(snapshot::Volumes& volumes,
                                                        const Command::State& original,
                                                        Duration until, bool with_signals) {
  const Duration from = fed_time_;
  const uint64_t from_bytes = fed_bytes_;
  Duration last_time = from;
  Deadline last_sent = Clock::now();
  fed_time_ = std::max(from, until);
  InputLog::Cursor cursor(volumes, original.input);
  while (true) {
    ASSIGN_OR_RETURN(const InputLog::Piece piece, cursor.Next(from_bytes));
    if (piece == nullptr) return std::nullopt;
    const Duration time = TimeOf(original.record.info(), piece->elapsed_micros());
    if (time < from || (piece->signal() != 0 && !with_signals)) continue;
    if (time >= until) return time;
    if (AwaitEnd(last_sent + std::min<Duration>(time - last_time, kMaxIdle))) return std::nullopt;
    AwaitOutput(piece->output_offset());
    last_time = time;
    last_sent = Clock::now();
    fed_bytes_ = piece->offset() + piece->data().size();
    Send(*piece);
  }
}

void ReplayedCommand::AwaitOutput(uint64_t offset) {
  MutexLock lock(mutex_);
  while (in_step_ && output_bytes_ < offset && !end_) {
    const uint64_t seen = output_bytes_;
    in_step_ = changed_.wait_for(
        lock, kPatience,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_)
            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return output_bytes_ > seen || end_; });
  }
}

// The record has what was sent, not what was taken, so a refusal is no failure.
void ReplayedCommand::Send(const v1::Input& input) {
  // The original, too, may have got a signal while a write was stuck.
  const bool overtakes = input.signal() != 0 || input.has_resize();
  if (write_) {
    const Status taken = write_->Receive(overtakes ? After(kPatience) : kNoDeadline).status();
    if (!absl::IsDeadlineExceeded(taken)) write_.reset();
  }
  const agent::Request request = RequestFor(id_, input);
  if (overtakes) {
    guest_.Call(request, kNoDeadline).IgnoreError();
  } else if (StatusOr<vmm::AgentCall> call = guest_.StartCall(request); call.ok()) {
    write_ = *std::move(call);
  }
}

}  // namespace snapvm::server
