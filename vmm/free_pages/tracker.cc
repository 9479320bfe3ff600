#include "vmm/free_pages/tracker.h"

#include <utility>

namespace snapvm::vmm {
namespace {

// Joined extents number at most half of the pages, so the cost of joining is spread thin.
void BoundNotes(std::vector<Extent>& notes, uint64_t memory_bytes) {
  if (notes.size() > memory_bytes / kPageBytes) notes = JoinExtents(std::move(notes), 0);
}

}  // namespace

void FreePageTracker::SetLayout(const std::string& encoded) {
  const MutexLock lock(mutex_);
  // Enough for Parse to refuse it.
  encoded_layout_ = encoded.substr(0, PageLayout::kMaxEncodedBytes + 1);
}

void FreePageTracker::NoteWritten(Extent pages) {
  const MutexLock lock(mutex_);
  AppendExtent(written_, pages);
  BoundNotes(written_, memory_bytes_);
}

void FreePageTracker::Seal() {
  const MutexLock lock(mutex_);
  if (sealed_.empty()) sealed_.swap(written_);
  sealed_.insert(sealed_.end(), written_.begin(), written_.end());
  written_ = std::vector<Extent>();
  BoundNotes(sealed_, memory_bytes_);
  sealed_was_searched_ = false;
}

StatusOr<std::vector<Extent>> FreePageTracker::Find(const PageReader& read) {
  MutexLock lock(mutex_);
  const StatusOr<PageLayout> layout = PageLayout::Parse(encoded_layout_, memory_bytes_);
  if (!layout.ok()) {
    sealed_was_searched_ = true;  // No later snapshot will do better.
    return layout.status();
  }
  sealed_ = JoinExtents(std::move(sealed_), 0);
  const std::vector<Extent> written = sealed_;
  lock.unlock();
  ASSIGN_OR_RETURN(FreePages found, FindFreePages(*layout, written, read));
  lock.lock();
  sealed_was_searched_ = found.complete;
  return std::move(found.extents);
}

void FreePageTracker::Advance() {
  const MutexLock lock(mutex_);
  if (sealed_was_searched_) sealed_ = std::vector<Extent>();
}

}  // namespace snapvm::vmm
