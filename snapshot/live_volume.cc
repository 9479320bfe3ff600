#include "snapshot/live_volume.h"

#include <algorithm>
#include <array>

namespace snapvm::snapshot {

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
      RETURN_IF_ERROR(overlays_.back()->Write(offset, data.substr(0, size)));
    } else {
      std::array<char, kPageBytes> page{};
      RETURN_IF_ERROR(ReadPages(offset - skip, page));
      size = data.copy(page.data() + skip, kPageBytes - skip);
      RETURN_IF_ERROR(overlays_.back()->Write(offset - skip, {page.data(), kPageBytes}));
    }
    data.remove_prefix(size);
    offset += size;
  }
  CountUnsaved();
  return OkStatus();
}

Status LiveVolume::Compact() {
  const MutexLock lock(mutex_);
  while (overlays_.size() > 2) {
    Overlay& oldest = *overlays_[0];
    RETURN_IF_ERROR(overlays_[1]->ForEachRun(
        [&](uint64_t offset, std::string_view run) { return oldest.Write(offset, run); }));
    overlays_.erase(overlays_.begin() + 1);
  }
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
  WrittenVolume total{base_.volume()};
  const std::vector<std::shared_ptr<Overlay>> sealed(overlays_.begin(), overlays_.end() - 1);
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
  // Freed after the lock is released: closing a large scratch file takes a while.
  std::vector<std::shared_ptr<Overlay>> sealed;
  const MutexLock lock(mutex_);
  base_ = ReadAhead(volumes_, stored);
  sealed.swap(overlays_);
  overlays_.push_back(sealed.back());
  CountUnsaved();
}

void LiveVolume::CountUnsaved() {
  uint64_t pages = 0;
  for (const auto& overlay : overlays_) pages += overlay->pages();
  unsaved_bytes_ = pages * kPageBytes;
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
