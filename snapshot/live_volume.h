// A volume that is being written: a stored base, with overlays on top.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "snapshot/overlay.h"
#include "snapshot/read_ahead.h"

namespace snapvm::snapshot {

// A snapshot takes three calls, from one thread at a time: Seal marks the instant, Store does the
// slow work while writes go on, and Advance follows once the snapshot is committed. Without the
// last, nothing is lost: the next snapshot takes in what was sealed. Thread-safe.
class LiveVolume {
 public:
  // `memory_limit_bytes` is how much of each overlay stays in memory.
  LiveVolume(Volumes& volumes, const Volume& base, std::string scratch_directory,
             uint64_t memory_limit_bytes);

  uint64_t size_bytes() const { return size_bytes_; }

  // About how much the overlays hold. It does not wait for a read.
  uint64_t unsaved_bytes() const { return unsaved_bytes_; }

  // At any offset inside the volume, whose size must be whole pages.
  Status Read(uint64_t offset, std::span<char> buffer);
  Status Write(uint64_t offset, std::string_view data);

  // Joins what abandoned snapshots have sealed, so that failing again and again takes no more room.
  Status Compact();

  void Seal();

  // Whole pages as they were at the latest Seal.
  Status ReadSealed(uint64_t offset, std::span<char> pages);

  // The volume as it was at the latest Seal.
  StatusOr<WrittenVolume> Store(const WriteOptions& options = {});

  // `stored` is what Store returned.
  void Advance(const Volume& stored);

 private:
  std::shared_ptr<Overlay> NewOverlay() const;
  const Overlay* OverlayWith(uint64_t offset) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountUnsaved() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status ReadPages(uint64_t offset, std::span<char> pages) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Volumes& volumes_;
  const uint64_t size_bytes_;
  const std::string scratch_directory_;
  const uint64_t memory_limit_bytes_;
  std::atomic<uint64_t> unsaved_bytes_ = 0;

  Mutex mutex_;
  ReadAhead base_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Overlay>> overlays_
      ABSL_GUARDED_BY(mutex_);  // Oldest first. All but the last are sealed.
};

}  // namespace snapvm::snapshot
