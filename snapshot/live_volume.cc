#include "snapshot/live_volume.h"

#include <algorithm>
#include <array>

#include "snapshot/blob.h"
#include "snapshot/roots.h"

namespace snapvm::snapshot {
namespace {

constexpr size_t kMaxDiscardedExtents = 262144;

// With its key and its share of the nodes above it, however badly it compresses.
constexpr uint64_t kMaxStoredPageBytes = kPageBytes + 256;

}  // namespace

LiveVolume::LiveVolume(Volumes& volumes, const Volume& base, std::string scratch_directory,
                       uint64_t memory_limit_bytes)
    : volumes_(volumes),
      size_bytes_(base.size_bytes),
      scratch_directory_(std::move(scratch_directory)),
      memory_limit_bytes_(memory_limit_bytes),
      base_(volumes, base),
      overlays_{NewOverlay()} {}

Status LiveVolume::Read(uint64_t offset, std::span<char> buffer) {
  SNAPVM_CHECK(offset <= size_bytes_ && buffer.size() <= size_bytes_ - offset);
  const MutexLock lock(mutex_);
  while (!buffer.empty()) {
    const size_t skip = offset % kPageBytes;
    size_t size = buffer.size() - buffer.size() % kPageBytes;
    if (skip == 0 && size > 0) {
      RETURN_IF_ERROR(ReadPages(offset, buffer.first(size)));
    } else {
      std::array<char, kPageBytes> page{};
      RETURN_IF_ERROR(ReadPages(offset - skip, page));
      size = std::min(buffer.size(), kPageBytes - skip);
      std::copy_n(page.begin() + skip, size, buffer.begin());
    }
    buffer = buffer.subspan(size);
    offset += size;
  }
  return OkStatus();
}

Status LiveVolume::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset <= size_bytes_ && data.size() <= size_bytes_ - offset);
  const MutexLock lock(mutex_);
  while (!data.empty()) {
    const size_t skip = offset % kPageBytes;
    size_t size = data.size() - data.size() % kPageBytes;
    if (skip == 0 && size > 0) {
      RETURN_IF_ERROR(WritePages(offset, data.substr(0, size)));
    } else {
      std::array<char, kPageBytes> page{};
      RETURN_IF_ERROR(ReadPages(offset - skip, page));
      size = data.copy(page.data() + skip, kPageBytes - skip);
      RETURN_IF_ERROR(WritePages(offset - skip, {page.data(), kPageBytes}));
    }
    data.remove_prefix(size);
    offset += size;
  }
  return OkStatus();
}

Status LiveVolume::WritePages(uint64_t offset, std::string_view pages) {
  Status status = overlays_.back()->Write(offset, pages);
  early_pages_replaced_ += early_pages_.Erase({offset, pages.size()});
  Count();
  return status;
}

void LiveVolume::Discard(Extent extent) {
  SNAPVM_CHECK(extent.offset <= size_bytes_ && extent.size <= size_bytes_ - extent.offset);
  const uint64_t first = (extent.offset + kPageBytes - 1) / kPageBytes;
  const uint64_t end = extent.end() / kPageBytes;
  if (first >= end) return;
  const Extent pages{first * kPageBytes, (end - first) * kPageBytes};
  const MutexLock lock(mutex_);
  size_t waiting = 0;
  for (const auto& overlay : overlays_) waiting += overlay->discarded_extents();
  if (waiting >= kMaxDiscardedExtents) return;
  overlays_.back()->Discard(pages);
  early_pages_replaced_ += early_pages_.Erase(pages);
  Count();
}

Status LiveVolume::Compact() {
  const MutexLock lock(mutex_);
  while (overlays_.size() > 2) {
    RETURN_IF_ERROR(overlays_[0]->Merge(*overlays_[1]));
    overlays_.erase(overlays_.begin() + 1);
  }
  return OkStatus();
}

Status LiveVolume::StoreEarly(storage::Sizing sizing) {
  RETURN_IF_ERROR(Compact());
  {
    const MutexLock lock(mutex_);
    for (const auto& overlay : overlays_) early_pages_.Insert(overlay->written());
    if (!overlays_.back()->empty()) overlays_.push_back(NewOverlay());
  }
  const storage::Guard guard = volumes_.store().TakeGuard();
  // One core is the writer's.
  ASSIGN_OR_RETURN(const WrittenVolume stored, Store({.sizing = sizing, .spare_cores = 1}));
  Pin pin = volumes_.pins().Add(RootsOf(ToRecord(stored.volume)));

  Overlays sealed;
  const MutexLock lock(mutex_);
  sealed = TakeSealed();
  base_.Rebase(stored.volume, [&](Extent extent) {
    return std::ranges::any_of(sealed, [&](const auto& each) { return each->HasAny(extent); });
  });
  early_pin_.swap(pin);
  early_cost_ = stored;
  early_bytes_ = sizing == storage::Sizing::kAlsoAlone ? stored.changed_bytes : stored.added_bytes;
  for (const auto& overlay : sealed) early_pages_stored_ += overlay->written().size();
  Count();
  return OkStatus();
}

void LiveVolume::Seal() {
  const MutexLock lock(mutex_);
  if (!overlays_.back()->empty()) overlays_.push_back(NewOverlay());
}

Status LiveVolume::ReadSealed(uint64_t offset, std::span<char> pages) {
  SNAPVM_CHECK(offset <= size_bytes_ && pages.size() <= size_bytes_ - offset);
  const MutexLock lock(mutex_);
  for (; !pages.empty(); pages = pages.subspan(kPageBytes), offset += kPageBytes) {
    const auto has = [&](const auto& overlay) { return overlay->Has(offset); };
    const auto found = std::find_if(overlays_.rbegin() + 1, overlays_.rend(), has);
    const std::span<char> page = pages.first(kPageBytes);
    RETURN_IF_ERROR(found != overlays_.rend() ? (*found)->Read(offset, page)
                                              : volumes_.Read(base_.volume(), offset, page));
  }
  return OkStatus();
}

StatusOr<WrittenVolume> LiveVolume::Store(const WriteOptions& options) {
  MutexLock lock(mutex_);
  WrittenVolume total = early_cost_;
  total.volume = base_.volume();
  Overlays sealed(overlays_.begin(), overlays_.end() - 1);
  if (sealed.empty() && !options.zeroed.empty()) sealed.push_back(NewOverlay());
  for (const Extent& extent : options.zeroed) early_pages_replaced_ += early_pages_.Erase(extent);
  Count();
  lock.unlock();
  for (const auto& overlay : sealed) {
    ASSIGN_OR_RETURN(const WrittenVolume written,
                     overlay->ApplyTo(volumes_, total.volume, options));
    total.volume = written.volume;
    total.changed_pages += written.changed_pages;
    total.added_bytes += written.added_bytes;
    total.changed_bytes += written.changed_bytes;
  }
  return total;
}

void LiveVolume::Advance(const Volume& stored) {
  Overlays sealed;
  const MutexLock lock(mutex_);
  sealed = TakeSealed();
  base_.Rebase(stored, [](Extent) { return true; });
  early_pin_ = nullptr;
  early_cost_ = {};
  early_pages_ = {};
  early_bytes_ = early_pages_stored_ = early_pages_replaced_ = 0;
  Count();
}

// The caller frees them after it has released the lock: closing a large scratch file takes a while.
LiveVolume::Overlays LiveVolume::TakeSealed() {
  Overlays sealed = std::exchange(overlays_, {overlays_.back()});
  sealed.pop_back();
  return sealed;
}

void LiveVolume::Count() {
  uint64_t pages = 0;
  uint64_t extents = 0;
  for (const auto& overlay : overlays_) {
    pages += overlay->written().size();
    extents += overlay->discarded_extents();
  }
  backlog_bytes_ = (pages + extents) * kPageBytes;
  unsaved_bytes_ = (pages + std::min(early_pages_.size(), early_pages_stored_)) * kPageBytes;
  early_replaced_bytes_ = early_pages_replaced_ * kPageBytes;
  early_garbage_bytes_ = std::min(early_bytes_.load(), early_pages_replaced_ * kMaxStoredPageBytes);
}

std::shared_ptr<Overlay> LiveVolume::NewOverlay() const {
  return std::make_shared<Overlay>(scratch_directory_, memory_limit_bytes_);
}

// The newest one that has this page, or null.
const Overlay* LiveVolume::OverlayWith(uint64_t offset) const {
  for (auto overlay = overlays_.rbegin(); overlay != overlays_.rend(); ++overlay) {
    if ((*overlay)->Has(offset)) return overlay->get();
  }
  return nullptr;
}

Status LiveVolume::ReadPages(uint64_t offset, std::span<char> pages) {
  while (!pages.empty()) {
    const Overlay* const overlay = OverlayWith(offset);
    size_t size = kPageBytes;
    while (size < pages.size() && OverlayWith(offset + size) == overlay) size += kPageBytes;
    const std::span<char> run = pages.first(size);
    RETURN_IF_ERROR(overlay != nullptr ? overlay->Read(offset, run) : base_.Read(offset, run));
    pages = pages.subspan(size);
    offset += size;
  }
  return OkStatus();
}

}  // namespace snapvm::snapshot
