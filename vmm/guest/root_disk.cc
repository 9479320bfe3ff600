#include "vmm/guest/root_disk.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <thread>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

// Debian 12's kernel headers do not export these.
constexpr unsigned long kExt4Resize = _IOW('f', 16, uint64_t);
constexpr unsigned long kExt4Checkpoint = _IOW('f', 43, uint32_t);
constexpr uint32_t kCheckpointAndDiscard = 1;

// The kernel looks up each of the journal's 8,192 blocks to discard them, which is too slow for
// every step.
constexpr uint64_t kBytesPerJournalDiscard = 16 * kMiB;

// By default they are a tenth and a fifth of the memory that is available.
constexpr uint64_t kDirtyBackgroundBytes = 32 * kMiB;
constexpr uint64_t kMaxDirtyBytes = 96 * kMiB;

void RemountRoot(const char* option) {
  if (mount(nullptr, "/", nullptr, MS_REMOUNT | MS_NOATIME, option) != 0) {
    Warn(ErrnoError("remount the root file system"));
  }
}

uint64_t DeviceBytes() {
  constexpr uint64_t kSectorBytes = 512;
  return kSectorBytes * NumberAfter(ReadSetting(AT_FDCWD, "/sys/block/vda/size"), "");
}

Status ResizeRoot(uint64_t bytes) {
  ASSIGN_OR_RETURN(const Fd root, OpenFile("/", O_RDONLY | O_DIRECTORY));
  struct statfs usage {};
  if (fstatfs(root.get(), &usage) != 0) return ErrnoError("measure the disk");
  uint64_t blocks = bytes / usage.f_bsize;
  // Under noinit_itable, ext4 zeroes the new inode tables at once: 16 GiB of them for 1 TiB.
  RemountRoot("init_itable");
  const int error = ioctl(root.get(), kExt4Resize, &blocks) == 0 ? 0 : errno;
  RemountRoot("noinit_itable");
  if (error == 0) return OkStatus();
  return ErrnoError(error, Cat("grow the root file system to ", FormatSize(bytes)));
}

}  // namespace

void TuneRootDevice() {
  // Not every kernel has either.
  WriteSetting(AT_FDCWD, "/sys/block/vda/queue/scheduler", "none").IgnoreError();
  WriteSetting(AT_FDCWD, "/sys/block/vda/queue/wbt_lat_usec", "0").IgnoreError();
  if (NumberAfter(ReadSetting(AT_FDCWD, "/proc/meminfo"), "MemTotal:") * kKiB / 5 >
      kMaxDirtyBytes) {
    WriteSetting(AT_FDCWD, "/proc/sys/vm/dirty_background_bytes", Cat(kDirtyBackgroundBytes))
        .IgnoreError();
    WriteSetting(AT_FDCWD, "/proc/sys/vm/dirty_bytes", Cat(kMaxDirtyBytes)).IgnoreError();
  }
}

Status GrowRootDisk() {
  Status grown = ResizeRoot(DeviceBytes());
  if (ErrnoOf(grown) != EPERM) return grown;
  // ext4 refuses once it has seen damage, even with nothing to do. A cold boot is how a user gets
  // at such a disk.
  Warn(grown);
  return OkStatus();
}

Status AwaitAndGrowRootDisk(uint64_t bytes) {
  for (const Deadline deadline = After(std::chrono::seconds(20)); DeviceBytes() != bytes;) {
    if (Clock::now() > deadline)
      return absl::DeadlineExceededError("the kernel saw no larger disk");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return ResizeRoot(bytes);
}

bool RootDiskIsFull() {
  struct statfs usage {};
  return statfs("/", &usage) == 0 && (usage.f_bavail * usage.f_bsize < kMiB || usage.f_ffree == 0);
}

RootDisk::RootDisk() : root_(open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {}

Status RootDisk::Sync() {
  const MutexLock lock(mutex_);
  // The kernel tells of a failed write once, and then counts the page as clean. The guest goes on
  // seeing it in its cache, and the disk never gets it.
  if (syncfs(root_.get()) != 0) lost_write_.Update(ErrnoError("write out the guest's disk"));
  RETURN_IF_ERROR(lost_write_);
  const DeviceCounts before = discards_.Count();
  const bool discard_journal =
      !journal_discarded_at_ ||
      before.written_bytes - *journal_discarded_at_ >= kBytesPerJournalDiscard;
  if (discard_journal) journal_discarded_at_ = before.written_bytes;
  // Even with nothing written: once an error has stopped the file system, syncfs and fsync may
  // succeed, and only this is sure to fail.
  uint32_t flags = discard_journal ? kCheckpointAndDiscard : 0;
  if (ioctl(root_.get(), kExt4Checkpoint, &flags) != 0) {
    return ErrnoError("empty the journal of the guest's disk");
  }
  struct statfs usage {};
  fstatfs(root_.get(), &usage);
  discards_.AwaitIdle(before, usage.f_bfree > std::exchange(free_blocks_, usage.f_bfree));
  return OkStatus();
}

}  // namespace snapvm::guest
