#include "storage/disk_space.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "proto/errors.h"

namespace snapvm::storage {
namespace {

// What must be free beside the reserve. Objects leave room for a new log and a buffer's files.
constexpr uint64_t kFreeForObjectsBytes = 96 * kMiB;
constexpr uint64_t kFreeForRecordsBytes = 4 * kMiB;
constexpr uint64_t kFreeForFreeingBytes = kMiB;

// Some file systems cannot allocate ahead. There the reserve is only kept from our own writes.
constexpr std::chrono::seconds kRetryAllocation(10);

// A volume that cannot be asked sets no limit.
uint64_t FreeBytesIn(const std::string& directory) {
  struct statvfs volume {};
  return statvfs(directory.c_str(), &volume) == 0 ? volume.f_bavail * volume.f_frsize : 1024 * kTiB;
}

}  // namespace

DiskSpace::DiskSpace(std::string directory, uint64_t reserve_bytes)
    : directory_(std::move(directory)), reserve_bytes_(reserve_bytes) {}

Status DiskSpace::Check(Use use, uint64_t bytes) {
  const MutexLock lock(mutex_);
  FillReserve();
  const uint64_t owed_bytes = reserve_bytes_ - held_bytes_;
  const uint64_t margin_bytes = use == Use::kObjects   ? owed_bytes + kFreeForObjectsBytes
                                : use == Use::kRecords ? owed_bytes + kFreeForRecordsBytes
                                                       : kFreeForFreeingBytes;
  return free_bytes() >= margin_bytes + bytes ? OkStatus() : StoreFull();
}

std::shared_ptr<const void> DiskSpace::OpenReserve(uint64_t enough_bytes) {
  MutexLock lock(mutex_);
  const uint64_t wanted_bytes = enough_bytes + kFreeForRecordsBytes;
  const uint64_t lacking_bytes = wanted_bytes - std::min(wanted_bytes, free_bytes());
  const uint64_t kept_bytes = held_bytes_ - std::min(held_bytes_, lacking_bytes);
  if (kept_bytes < held_bytes_ && ftruncate(reserve_.get(), static_cast<off_t>(kept_bytes)) == 0) {
    held_bytes_ = kept_bytes;
  }
  ++openers_;
  lock.unlock();
  return {this, [this](const void*) {
            const MutexLock close(mutex_);
            --openers_;
            FillReserve();
          }};
}

void DiskSpace::FillReserve() {
  if (held_bytes_ == reserve_bytes_ || openers_ > 0 || Clock::now() < next_try_) return;
  const uint64_t free = free_bytes();
  const uint64_t bytes =
      std::min(reserve_bytes_, held_bytes_ + free - std::min(free, kFreeForRecordsBytes));
  if (bytes == held_bytes_) return;
  if (!reserve_.valid()) reserve_ = MakeScratchFile(directory_).value_or(Fd());
  if (fallocate(reserve_.get(), 0, 0, static_cast<off_t>(bytes)) == 0) {
    held_bytes_ = bytes;
  } else {
    // It may have got some.
    std::ignore = ftruncate(reserve_.get(), static_cast<off_t>(held_bytes_));
    next_try_ = After(kRetryAllocation);
  }
}

uint64_t DiskSpace::free_bytes() const { return FreeBytesIn(directory_); }

Status StoreFull() {
  return Error(v1::STORE_FULL,
               "the volume that holds the store is full; make room on it, or remove snapshots and "
               "run 'snapctl gc'");
}

// An open reserve looks like any free space, so that much is always left.
Status CheckScratchSpace(const std::string& directory, uint64_t bytes) {
  return FreeBytesIn(directory) >= kReserveBytes + bytes ? OkStatus() : StoreFull();
}

Status ExplainScratchError(const Status& status) {
  return ErrnoOf(status) == ENOSPC || ErrnoOf(status) == EDQUOT ? StoreFull() : status;
}

}  // namespace snapvm::storage
