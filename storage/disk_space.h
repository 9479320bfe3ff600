// The free space on the volume that holds a store, and which writes may use the last of it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/units.h"

namespace snapvm::storage {

// Enough to write out the store's buffers, and then to rewrite some of its files.
inline constexpr uint64_t kReserveBytes = 256 * kMiB;

// Freeing space needs some free space. So that there is some even when other programs fill the
// volume, a reserve is allocated to a file without a name, and given back while it is needed.
// Thread-safe.
class DiskSpace {
 public:
  enum class Use {
    kObjects,  // Refused first, so that records can still say what happened.
    kRecords,
    kFreeing,  // May use the reserve, while it is open.
  };

  DiskSpace(std::string directory, uint64_t reserve_bytes);

  // STORE_FULL unless so much may be written.
  Status Check(Use use, uint64_t bytes);

  // While the result is held, so much of the reserve is free space as it takes to have
  // `enough_bytes`. Then all that can be is taken back. The result must not outlive this object.
  std::shared_ptr<const void> OpenReserve(uint64_t enough_bytes);

  uint64_t free_bytes() const;

 private:
  void FillReserve() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string directory_;
  const uint64_t reserve_bytes_;

  Mutex mutex_;
  Fd reserve_ ABSL_GUARDED_BY(mutex_);
  uint64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int openers_ ABSL_GUARDED_BY(mutex_) = 0;
  Deadline next_try_ ABSL_GUARDED_BY(mutex_);
};

Status StoreFull();

// STORE_FULL if a scratch file beside the store would, by growing so much, take the space that the
// store keeps for itself.
Status CheckScratchSpace(const std::string& directory, uint64_t bytes);

// For the failure of a scratch file beside the store: StoreFull if that is the cause.
Status ExplainScratchError(const Status& status);

}  // namespace snapvm::storage
