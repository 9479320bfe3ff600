// Follows one guest from snapshot to snapshot, and says which pages each can leave out.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/extent.h"
#include "base/mutex.h"
#include "vmm/free_pages/finder.h"

namespace snapvm::vmm {

// A snapshot calls Seal, Find and Advance, as it does a LiveVolume's Seal, Store and Advance. If it
// leaves out Find or Advance, the next snapshot finds what it would have. Thread-safe.
class FreePageTracker {
 public:
  explicit FreePageTracker(uint64_t memory_bytes) : memory_bytes_(memory_bytes) {}

  // From the agent's reply to Activate.
  void SetLayout(const std::string& encoded);

  // For all that passes a PageSink.
  void NoteWritten(Extent pages);

  // While the VM is stopped, once its last pages are noted.
  void Seal();

  // Sorted extents of pages that were free at the latest Seal, when the memory was as `read` gives
  // it. They include all that were freed since the snapshot that was last advanced to. After an
  // error, which says why none can be found, the snapshot should keep every page.
  StatusOr<std::vector<Extent>> Find(const PageReader& read);

  // The snapshot is committed, without the pages that Find returned.
  void Advance();

 private:
  const uint64_t memory_bytes_;

  Mutex mutex_;
  // It is parsed when it is needed, which is not on the path of a restore.
  std::string encoded_layout_ ABSL_GUARDED_BY(mutex_);
  std::vector<Extent> written_ ABSL_GUARDED_BY(mutex_);  // Since the latest Seal.
  std::vector<Extent> sealed_ ABSL_GUARDED_BY(mutex_);
  bool sealed_was_searched_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::vmm
