// Reads a volume for one guest, and prefetches on other threads while the reads are sequential.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "snapshot/volume.h"

namespace snapvm::snapshot {

// Holds at most 4 MiB, and a moment after the last read neither memory nor a thread. For one thread
// at a time.
class ReadAhead {
 public:
  ReadAhead(Volumes& volumes, const Volume& volume) : volumes_(volumes), volume_(volume) {}
  ~ReadAhead();

  Volume volume() const;

  // As Volumes::Read. Damage to a page fails only the reads that ask for it.
  Status Read(uint64_t offset, std::span<char> buffer);

  // Goes on with another volume of the same size. What it has fetched stays, unless it `differs`.
  void Rebase(const Volume& volume, const std::function<bool(Extent)>& differs);

 private:
  struct Window {
    enum class State { kWanted, kFetching, kFetched, kFailed };

    Extent extent;
    State state = State::kWanted;
    std::unique_ptr<char[]> content;
  };

  void Follow(Extent read) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(const std::function<bool(Extent)>& unwanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool FetchNext(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();

  Volumes& volumes_;
  Extent streak_;  // What the latest reads have covered, each beginning where the last ended.

  mutable Mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable fetched_;
  Volume volume_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, std::shared_ptr<Window>> windows_ ABSL_GUARDED_BY(mutex_);  // By offset.
  // Used again, since faulting fresh memory in costs as much as filling it.
  std::vector<std::unique_ptr<char[]>> buffers_ ABSL_GUARDED_BY(mutex_);
  size_t working_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::vector<std::jthread> workers_;
};

}  // namespace snapvm::snapshot
