#include "vmm/guest/discards.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "base/extent.h"
#include "vmm/guest/root_disk.h"

namespace snapvm::guest {
namespace {

constexpr std::chrono::seconds kMaxDiscardWait(20);
constexpr std::chrono::seconds kMaxTrimTime(60);

// While others write, they may also free more blocks for ever.
constexpr std::chrono::milliseconds kMaxDiscardWaitAmidWrites(250);

// In a guest that never idles, this many pauses with no discard show that there are no more.
constexpr int kQuietPauses = 2;
constexpr int kQuietPausesIfFreed = 50;
constexpr useconds_t kPauseMicroseconds = 500;

// The thread looks idle while another processor is waking it, or ending its request, and the host
// can hold that one up for long. One round of visits gets it past each.
constexpr int kVisitsIfFreed = 2;

// <linux/fs.h> and <sys/mount.h> do not always go together.
struct TrimRange {
  uint64_t start;
  uint64_t length;
  uint64_t min_length;
};
constexpr unsigned long kTrimRequest = _IOWR('X', 121, TrimRange);

// From Linux's Documentation/filesystems/ext4/super.rst and group_descr.rst.
constexpr size_t kSuperblockOffset = 1024;
constexpr size_t kBlockCountField = kSuperblockOffset + 0x04;
constexpr size_t kLogBlockSizeField = kSuperblockOffset + 0x18;
constexpr size_t kBlocksPerGroupField = kSuperblockOffset + 0x20;
constexpr size_t kIncompatibleField = kSuperblockOffset + 0x60;
constexpr uint32_t kMetaGroupsFeature = 0x10;
constexpr uint32_t kWideFeature = 0x80;
constexpr size_t kDescriptorBytes = 32;
constexpr size_t kDescriptorFlagsField = 0x12;
constexpr char kBlocksUnusedFlag = 2;

using DiskBlock = std::array<char, kPageBytes>;

uint32_t FieldOf(const DiskBlock& block, size_t offset) {
  uint32_t value = 0;
  std::memcpy(&value, block.data() + offset, sizeof value);
  return value;
}

// Runs on each processor in turn, so that each has finished the interrupts and wake-ups that it had
// begun. False if there is only one.
bool VisitProcessors() {
  cpu_set_t all;
  if (sched_getaffinity(0, sizeof all, &all) != 0 || CPU_COUNT(&all) == 1) return false;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &all)) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  sched_setaffinity(0, sizeof all, &all);
  return true;
}

}  // namespace

DiscardWatcher::DiscardWatcher()
    : counts_(open("/sys/block/vda/stat", O_RDONLY | O_CLOEXEC)),
      load_(open("/proc/loadavg", O_RDONLY | O_CLOEXEC)) {}

// The fields are in Linux's Documentation/block/stat.rst.
DeviceCounts DiscardWatcher::Count() const {
  constexpr uint64_t kSectorBytes = 512;
  char text[512] = {};
  if (pread(counts_.get(), text, sizeof text - 1, 0) <= 0) return {};
  std::array<uint64_t, 12> fields{};
  char* next = text;
  for (uint64_t& field : fields) field = std::strtoull(next, &next, 10);
  return {
      .written_bytes = fields[6] * kSectorBytes, .discards = fields[11], .in_flight = fields[8]};
}

// The fourth field is "RUNNABLE/ALL".
bool DiscardWatcher::RunsAlone() const {
  char text[128] = {};
  return pread(load_.get(), text, sizeof text - 1, 0) > 0 && std::strstr(text, " 1/") != nullptr;
}

void DiscardWatcher::AwaitIdle(DeviceCounts earlier, bool freed) const {
  const Deadline start = Clock::now();
  std::optional<uint64_t> written_bytes;
  for (int quiet = 0, visits = 0;; usleep(kPauseMicroseconds)) {
    const bool alone = RunsAlone();
    const DeviceCounts now = Count();
    const uint64_t progress = now.discards - std::exchange(earlier, now).discards;
    if (alone && progress == 0 && now.in_flight == 0) {
      if (!freed || visits++ == kVisitsIfFreed || !VisitProcessors()) return;
      continue;
    }
    if (progress > 0) visits = 0;
    freed = freed || progress > 1;
    quiet = progress == 0 ? quiet + 1 : 0;
    if (!written_bytes) written_bytes = now.written_bytes;
    const bool others_write = now.written_bytes > *written_bytes;
    // With nobody else at the device, what is in flight is most likely a discard.
    const int enough = freed ? kQuietPausesIfFreed : kQuietPauses;
    if (quiet > enough && (now.in_flight == 0 || others_write || !freed)) return;
    const Duration limit = others_write ? Duration(kMaxDiscardWaitAmidWrites) : kMaxDiscardWait;
    if (Clock::now() > start + limit) return;
  }
}

// Only in the groups that have ever been used: the kernel would make 64 MiB of tables for 1 TiB.
Status TrimRootDisk() {
  ASSIGN_OR_RETURN(const Fd root, OpenFile("/", O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(const Fd device, OpenFile(kRootDevice, O_RDONLY));
  posix_fadvise(device.get(), 0, 0, POSIX_FADV_RANDOM);
  DiskBlock block{};
  RETURN_IF_ERROR(ReadExactlyAt(device.get(), block, 0));
  const uint64_t disk_bytes = FieldOf(block, kBlockCountField) * kPageBytes;
  const uint64_t group_bytes = FieldOf(block, kBlocksPerGroupField) * kPageBytes;
  const uint32_t features = FieldOf(block, kIncompatibleField);
  if (FieldOf(block, kLogBlockSizeField) != 2 || group_bytes == 0 ||
      (features & (kMetaGroupsFeature | kWideFeature)) != kMetaGroupsFeature) {
    return absl::UnimplementedError("trim the disk: its file system is not an image's");
  }
  const Deadline deadline = After(kMaxTrimTime);
  for (uint64_t start = 0; start < disk_bytes; start += group_bytes) {
    if (Clock::now() > deadline) return absl::DeadlineExceededError("trim the disk: out of time");
    const size_t descriptor = start / group_bytes * kDescriptorBytes % kPageBytes;
    // A block of descriptors begins the first group that it describes, but for the superblock.
    if (descriptor == 0) {
      RETURN_IF_ERROR(ReadExactlyAt(device.get(), block, start == 0 ? kPageBytes : start));
    }
    if ((block[descriptor + kDescriptorFlagsField] & kBlocksUnusedFlag) != 0) continue;
    TrimRange range{.start = start, .length = group_bytes, .min_length = 0};
    if (ioctl(root.get(), kTrimRequest, &range) != 0) return ErrnoError("trim the disk");
  }
  return OkStatus();
}

}  // namespace snapvm::guest
