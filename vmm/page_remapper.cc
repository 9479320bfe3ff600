#include "vmm/page_remapper.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/thread.h"
#include "vmm/remap_plan.h"
#include "vmm/touched_memory.h"

namespace snapvm::vmm {
namespace {

constexpr uint64_t kHugePageBytes = 2 * kMiB;

// Remapping goes by so much at a time, and holds no more than that twice. So does punching, and
// keeps a snapshot waiting for no more than that.
constexpr uint64_t kSliceBytes = 8 * kMiB;

// Gaps that are filled to save mappings, for each private byte.
constexpr uint64_t kMaxGapFactor = 2;

// The guest may rewrite this share of its memory, or a slice, before holes are punched.
constexpr uint64_t kUnpunchedShare = 64;

// Cuts `extents` into lists that each fit one order, and have at most a slice's bytes.
std::vector<std::vector<Extent>> SliceForOrders(std::span<const Extent> extents) {
  std::vector<std::vector<Extent>> slices;
  uint64_t room = 0;
  for (Extent rest : extents) {
    while (rest.size > 0) {
      if (room == 0 || slices.back().size() == RemapOrder::kMaxExtents) {
        slices.emplace_back();
        room = kSliceBytes;
      }
      const uint64_t size = std::min(rest.size, room);
      slices.back().push_back({rest.offset, size});
      rest = {rest.offset + size, rest.size - size};
      room -= size;
    }
  }
  return slices;
}

}  // namespace

bool PageRemapper::IsWorthwhile(std::span<const Extent> private_pages) const {
  return !failed_ && TotalBytes(private_pages) >= limits_.min_bytes;
}

void PageRemapper::Remap(std::span<const Extent> private_pages) {
  if (failed_) return;
  const MutexLock lock(mutex_);
  const Status status = TryRemap(private_pages);
  if (status.ok()) return;
  // We no longer know where the file is mapped. Dropping a copy anywhere else would lose it.
  failed_ = true;
  Log(LogLevel::kWarning, "cannot remap a guest's memory, so until its session is next paused, ",
      "each snapshot copies all that it has written: ", status.message());
}

uint64_t PageRemapper::backing_bytes() const {
  struct stat info {};
  if (!opened_ || fstat(file_.get(), &info) != 0) return 0;
  return static_cast<uint64_t>(info.st_blocks) * S_BLKSIZE;
}

void PageRemapper::FreeBacking() const {
  if (opened_) std::ignore = ftruncate(file_.get(), 0);
}

Status PageRemapper::Open() {
  // Before Linux 6.11 the page map shows a file's huge page as private, and PunchHoles would
  // destroy it. The kernel cannot map one whole if its address and its offset are aligned
  // differently.
  file_offset_ = (memory_.mapping().offset + kPageBytes) % kHugePageBytes;
  ASSIGN_OR_RETURN(file_, MakeMemoryFile("snapvm-backing", ""));
  if (ftruncate(file_.get(), static_cast<off_t>(file_offset_ + memory_.mapping().size)) != 0) {
    return ErrnoError("size a memory file");
  }
  // A process that could write it could hold its lock, for which we would wait.
  ASSIGN_OR_RETURN(read_only_file_, OpenFile(Cat("/proc/self/fd/", file_.get()), O_RDONLY));
  opened_ = true;
  return OkStatus();
}

Status PageRemapper::TryRemap(std::span<const Extent> private_pages) {
  if (!opened_) RETURN_IF_ERROR(Open());
  if (!puncher_.joinable()) {
    // Counted now, since the guest may be writing by the time that the thread runs.
    const uint64_t faults = MemoryCountsOf(memory_.pid()).faults;
    StatusOr<std::jthread> thread =
        StartThread("punch-holes",
                    [this, faults](const std::stop_token& stop) { PunchAsWritten(faults, stop); });
    if (!thread.ok()) return OkStatus();  // The next snapshot tries again.
    puncher_ = *std::move(thread);
  }

  const bool can_fill = base_ == nullptr || !base_->MayStall();
  const RemapPlan plan = PlanRemap(mappings_, private_pages, limits_.max_mappings,
                                   can_fill ? kMaxGapFactor * TotalBytes(private_pages) : 0);
  mappings_ = plan.mappings;
  holes_.clear();
  for (const bool map : {false, true}) {
    for (const std::vector<Extent>& slice : SliceForOrders(map ? plan.to_map : plan.to_drop)) {
      RETURN_IF_ERROR(WriteBack(PartsInside(slice, private_pages), PartsInside(slice, plan.gaps)));
      RETURN_IF_ERROR(execute_({read_only_file_.get(), file_offset_, slice, map}));
    }
  }
  return OkStatus();
}

Status PageRemapper::WriteBack(std::span<const Extent> private_pages,
                               std::span<const Extent> gaps) const {
  const auto write = [this](uint64_t offset, std::string_view pages) {
    return WriteAllAt(file_.get(), pages, file_offset_ + offset);
  };
  RETURN_IF_ERROR(memory_.Read(private_pages, write));
  // Not from the process, where they may be pages of our own FUSE files. Zeros are written too: a
  // fault in a hole would charge the VM for the file's page as well as for its own copy.
  for (const Extent& gap : gaps) {
    std::string pages(gap.size, '\0');
    if (base_ != nullptr) RETURN_IF_ERROR(base_->Read(gap.offset, pages));
    RETURN_IF_ERROR(write(gap.offset, pages));
  }
  return OkStatus();
}

void PageRemapper::PunchAsWritten(uint64_t faults_when_punched, const std::stop_token& stop) {
  const uint64_t size = memory_.mapping().size;
  const uint64_t max_faults = std::max(kSliceBytes, size / kUnpunchedShare) / kPageBytes;
  while (SleepUntil(After(limits_.punch_interval), stop)) {
    const uint64_t faults = MemoryCountsOf(memory_.pid()).faults;
    if (faults < faults_when_punched + max_faults) continue;
    faults_when_punched = faults;
    for (uint64_t offset = 0; offset < size && !stop.stop_requested(); offset += kSliceBytes) {
      if (!PunchHoles({offset, std::min(kSliceBytes, size - offset)}).ok()) break;
    }
  }
}

// Frees the file's pages that have private copies. The guest may be running: a copy stays until
// Remap drops it, and that writes the page first.
Status PageRemapper::PunchHoles(Extent slice) {
  const MutexLock lock(mutex_);
  const std::vector<Extent> mapped = PartsInside({&slice, 1}, mappings_);
  if (mapped.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Extent> private_pages, memory_.FindPrivate(slice));
  std::vector<Extent> covered = PartsInside(private_pages, mapped);
  // Each hole makes KVM fault in the copies over it again, so none is punched twice.
  for (const Extent& hole : PartsOutside(covered, holes_[slice.offset])) {
    if (fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(file_offset_ + hole.offset),
                  static_cast<off_t>(hole.size)) != 0) {
      return ErrnoError("punch a hole in a memory file");
    }
  }
  holes_[slice.offset] = std::move(covered);
  return OkStatus();
}

}  // namespace snapvm::vmm
