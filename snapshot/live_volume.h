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
#include "snapshot/page_set.h"
#include "snapshot/read_ahead.h"

namespace snapvm::snapshot {

// A snapshot takes three calls, from one thread at a time: Seal marks the instant, Store does the
// slow work while writes go on, and Advance follows once the snapshot is committed. Without the
// last, nothing is lost: the next snapshot takes in what was sealed. Compact and StoreEarly must
// not come between those calls, or at the same time as each other. Otherwise thread-safe.
class LiveVolume {
 public:
  // What StoreEarly has stored since the latest Advance. Bytes are those that were added to the
  // store or, with Sizing::kAlsoAlone, those that a quota counts.
  struct Early {
    uint64_t bytes = 0;
    uint64_t garbage_bytes = 0;   // At most this much of it has been replaced or discarded since.
    uint64_t replaced_bytes = 0;  // The full size of those pages.
  };

  // `memory_limit_bytes` is how much of each overlay stays in memory.
  LiveVolume(Volumes& volumes, const Volume& base, std::string scratch_directory,
             uint64_t memory_limit_bytes);

  uint64_t size_bytes() const { return size_bytes_; }
  const std::string& scratch_directory() const { return scratch_directory_; }

  // These three do not wait for a read.
  // About how much has been written that no snapshot has, whether or not it was stored early.
  uint64_t unsaved_bytes() const { return unsaved_bytes_; }
  // About how much work the overlays are for the store. A discarded extent counts as a page.
  uint64_t backlog_bytes() const { return backlog_bytes_; }
  Early early() const { return {early_bytes_, early_garbage_bytes_, early_replaced_bytes_}; }

  // At any offset inside the volume, whose size must be whole pages.
  Status Read(uint64_t offset, std::span<char> buffer);
  Status Write(uint64_t offset, std::string_view data);

  // Makes the whole pages in `extent` zeros. While 262,144 separate extents wait to be stored, it
  // does nothing.
  void Discard(Extent extent);

  // Joins what abandoned snapshots have sealed, so that failing again and again takes no more room.
  Status Compact();

  // Stores and pins all that has been written, so that the next snapshot has less to do. That one
  // includes the cost. After a failure, nothing is lost.
  Status StoreEarly(storage::Sizing sizing);

  void Seal();

  // Whole pages as they were at the latest Seal.
  Status ReadSealed(uint64_t offset, std::span<char> pages);

  // The volume as it was at the latest Seal.
  StatusOr<WrittenVolume> Store(const WriteOptions& options = {});

  // `stored` is what Store returned, and something else now keeps it from collection.
  void Advance(const Volume& stored);

 private:
  using Overlays = std::vector<std::shared_ptr<Overlay>>;

  std::shared_ptr<Overlay> NewOverlay() const;
  const Overlay* OverlayWith(uint64_t offset) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Overlays TakeSealed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status ReadPages(uint64_t offset, std::span<char> pages) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status WritePages(uint64_t offset, std::string_view pages) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Volumes& volumes_;
  const uint64_t size_bytes_;
  const std::string scratch_directory_;
  const uint64_t memory_limit_bytes_;
  std::atomic<uint64_t> unsaved_bytes_ = 0;
  std::atomic<uint64_t> backlog_bytes_ = 0;
  std::atomic<uint64_t> early_bytes_ = 0;
  std::atomic<uint64_t> early_garbage_bytes_ = 0;
  std::atomic<uint64_t> early_replaced_bytes_ = 0;

  Mutex mutex_;
  ReadAhead base_ ABSL_GUARDED_BY(mutex_);
  Overlays overlays_ ABSL_GUARDED_BY(mutex_);  // Oldest first. All but the last are sealed.

  // Of StoreEarly, since the latest Advance.
  Pin early_pin_ ABSL_GUARDED_BY(mutex_);
  WrittenVolume early_cost_ ABSL_GUARDED_BY(mutex_);
  PageSet early_pages_ ABSL_GUARDED_BY(mutex_);  // Stored or being stored, and not replaced since.
  uint64_t early_pages_stored_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t early_pages_replaced_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::snapshot
