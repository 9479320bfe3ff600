// Stores what a long writer writes as it goes, so that its next snapshot has little to wait for.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "base/mutex.h"
#include "snapshot/live_volume.h"

namespace snapvm::server {

// It does nothing until `start_bytes` are waiting, so an ordinary step stores only what its
// snapshot has. From then until a snapshot finds the writer idle, it stores each `batch_bytes`, on
// a thread that lasts while there is work. It gives up until the next snapshot once
// `max_replaced_bytes` of what it stored have been replaced or discarded. Thread-safe.
class WriteBehind {
 public:
  struct Limits {
    uint64_t start_bytes = 0;
    uint64_t batch_bytes = 0;
    // A writer waits while this many more than began a batch are waiting.
    uint64_t slack_bytes = 0;
    uint64_t max_replaced_bytes = 0;
  };

  // For a volume whose writes have to be fetched.
  struct Source {
    std::function<uint64_t()> pending_bytes;  // An estimate.
    std::function<Status()> fetch;            // Writes them to the volume.
  };

  // Is told how many bytes are now stored that no snapshot has, and how many more of those that
  // were stored have turned out to be garbage.
  using Meter = std::function<void(uint64_t stored_bytes, uint64_t more_garbage_bytes)>;

  // While one lasts, nothing is fetched or stored. It may outlive the WriteBehind.
  using Suspension = std::shared_ptr<const void>;

  WriteBehind(snapshot::LiveVolume& volume, Limits limits, Source source = {})
      : volume_(volume), limits_(limits), source_(std::move(source)) {}
  ~WriteBehind();

  // Before it is first enabled.
  void SetMeter(storage::Sizing sizing, Meter meter);

  // It begins disabled. Enabling it also does what Poll does.
  void SetEnabled(bool enabled);

  // Begins a batch if one is due.
  void Poll();

  // Backpressure. It waits at most 100 ms, since a disk's reads wait behind its writes.
  void AwaitRoom();
  void SetBackpressure(bool on);

  // For a snapshot, from before it seals the volume. Waits for the batch that is under way, which
  // is work that the snapshot would have had to do.
  Suspension Suspend();

  // In place of LiveVolume::Advance. It ends the suspension.
  void Advance(const snapshot::Volume& stored);

 private:
  bool Active() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t DueBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Due() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t WaitingBytes() const;
  void Work();
  StatusOr<bool> StoreBatch(uint64_t due_bytes, storage::Sizing sizing);

  snapshot::LiveVolume& volume_;
  const Limits limits_;
  const Source source_;

  Mutex mutex_;
  std::condition_variable changed_;
  storage::Sizing sizing_ ABSL_GUARDED_BY(mutex_) = storage::Sizing::kStoredOnly;
  Meter meter_ ABSL_GUARDED_BY(mutex_);
  bool enabled_ ABSL_GUARDED_BY(mutex_) = false;
  bool backpressure_ ABSL_GUARDED_BY(mutex_) = true;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool working_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline next_try_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<const void> suspension_ ABSL_GUARDED_BY(mutex_);
  std::jthread worker_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
