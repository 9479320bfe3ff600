// A command's output, from when the agent reads it until the daemon acknowledges it, followed by
// its exit.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "vmm/guest/call.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {

// What the logs of all commands hold between them. Past `limit_bytes` each holds only one chunk's
// worth, so that many commands with slow readers cannot take a small guest's memory.
struct OutputBudget {
  const size_t limit_bytes;
  std::atomic<size_t> used_bytes = 0;
};

// Thread-safe.
class OutputLog {
 public:
  static constexpr size_t kMaxChunkBytes = 64 * 1024;
  static constexpr size_t kMaxWaitingBytes = 1024 * 1024;

  explicit OutputLog(OutputBudget& budget) : budget_(budget) {}
  ~OutputLog() { Discard(); }

  // How much more it should be given now. After an answer of 0, `space_available()` is set when
  // that changes.
  size_t FreeBytes();
  const Event& space_available() const { return space_available_; }

  // Takes `data` whether or not there is room.
  void Append(api::Output::Stream stream, std::string_view data);
  void End(api::Exit exit);

  // Drops all output, now and later.
  void Discard();

  // Serves `call` as agent.proto's Follow describes, in place of any earlier follower. OK means
  // that the daemon has the exit, and is finished with the command.
  Status Follow(uint64_t offset, ListenableCall& call);

 private:
  struct Chunk {
    api::Output::Stream stream;
    uint64_t offset;
    std::string data;
  };

  Status SendAll(uint64_t follower, uint64_t offset, Call& call);
  void TakeInput(uint64_t follower, const StatusOr<v1::Input>& input);

  void Acknowledge(uint64_t offset) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FillOutput(uint64_t offset, api::Output& output) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t FreeBytesLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  OutputBudget& budget_;
  const Event space_available_;

  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_ ABSL_GUARDED_BY(mutex_);
  uint64_t acknowledged_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t end_ ABSL_GUARDED_BY(mutex_) = 0;
  bool held_back_ ABSL_GUARDED_BY(mutex_) = false;
  bool discarding_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<api::Exit> exit_ ABSL_GUARDED_BY(mutex_);
  // The latest follower's number, and what has come of its inputs.
  uint64_t follower_ ABSL_GUARDED_BY(mutex_) = 0;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  Status abandoned_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::guest
