// A command in a throw-away copy: following it, and sending it what its original was sent.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "server/machine/command.h"
#include "server/machine/guest.h"

namespace snapvm::server {

// The longest that a replay waits where its original merely waited.
inline constexpr std::chrono::seconds kMaxIdle(30);

// The guest must be ended before this is destroyed, unless the command has. Every wait ends with
// the guest. For one thread at a time.
class ReplayedCommand {
 public:
  using Sink = std::function<void(const v1::Output&)>;

  // Starts a command. `sink` is called on another thread. Times are those of TimeOf.
  ReplayedCommand(Guest& guest, const v1::Command& original, agent::Request run, Sink sink);

  // Follows one that the guest was restored with, from a snapshot taken at `time`. Its output goes
  // nowhere, but it would stall if nobody took it.
  ReplayedCommand(Guest& guest, const Command::State& restored, Duration time);

  const std::string& id() const { return id_; }
  uint64_t output_bytes() const;

  // Whether it got a process. If not, it has ended.
  bool AwaitStart();

  // Nothing if it is still running at the deadline.
  std::optional<StatusOr<v1::Exit>> AwaitEnd(Deadline deadline);

  // Sends what `original` was sent before `until` and this has not been, at the same pace, and each
  // piece once the output that it answered has come. Signals are steps of their own, so they are
  // left out unless wanted. Returns the time of the next piece, if there is one.
  StatusOr<std::optional<Duration>> Feed(snapshot::Volumes& volumes, const Command::State& original,
                                         Duration until, bool with_signals);

 private:
  StatusOr<v1::Exit> Follow(const agent::Request& request, const Sink& sink);
  void Start(agent::Request request, Sink sink);
  void AwaitOutput(uint64_t offset);
  void Send(const v1::Input& input);

  Guest& guest_;
  const std::string id_;

  Duration fed_time_;                    // All that came before this has been sent,
  uint64_t fed_bytes_ = 0;               // which is this much.
  bool in_step_ = true;                  // Its output has kept up with the original's so far.
  std::optional<vmm::AgentCall> write_;  // The latest, if the command has yet to take it.

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t output_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<StatusOr<v1::Exit>> end_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace snapvm::server
