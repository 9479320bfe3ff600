// A command's output, from when the agent reads it until the daemon has it safe, and then its exit.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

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

  // How much more it should be given now. After an answer of 0, `room()` is set when that changes.
  size_t Room();
  const Event& room() const { return room_; }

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

  // These need `mutex_`.
  void Acknowledge(uint64_t offset);
  void FillOutput(uint64_t offset, api::Output& output) const;
  size_t RoomLocked() const;

  OutputBudget& budget_;
  const Event room_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  uint64_t acknowledged_ = 0;
  uint64_t end_ = 0;
  bool held_back_ = false;
  bool discarding_ = false;
  std::optional<api::Exit> exit_;
  // The latest follower's number, and what has come of its inputs.
  uint64_t follower_ = 0;
  bool finished_ = false;
  Status abandoned_;
};

}  // namespace snapvm::guest
