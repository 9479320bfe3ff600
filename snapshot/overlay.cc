#include "snapshot/overlay.h"

#include <algorithm>
#include <cerrno>

#include "proto/errors.h"

namespace snapvm::snapshot {
namespace {

Status SpillError(const Status& status) {
  if (ErrnoOf(status) != ENOSPC) return Annotate(status, "keep written pages in a scratch file");
  return Error(v1::STORE_FULL, "the volume that holds the store is full; make room on it");
}

}  // namespace

Status Overlay::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset % kPageBytes == 0 && data.size() % kPageBytes == 0);
  uint64_t page = offset / kPageBytes;
  while (!data.empty()) {
    size_t count = 1;
    if (in_memory_.size() < memory_limit_pages_ || in_memory_.contains(page)) {
      in_memory_[page] = data.substr(0, kPageBytes);
    } else {
      while (count * kPageBytes < data.size() && !in_memory_.contains(page + count)) ++count;
      if (!spill_.valid()) {
        StatusOr<Fd> file = MakeScratchFile(scratch_directory_);
        if (!file.ok()) return SpillError(file.status());
        spill_ = *std::move(file);
      }
      const std::string_view run = data.substr(0, count * kPageBytes);
      RETURN_IF_ERROR(SpillError(WriteAllAt(spill_.get(), run, page * kPageBytes)));
    }
    data.remove_prefix(count * kPageBytes);
    for (; count > 0; --count) Mark(page++);
  }
  return OkStatus();
}

bool Overlay::Has(uint64_t offset) const {
  const uint64_t page = offset / kPageBytes;
  const auto group = present_.find(page / kGroupPages);
  return group != present_.end() && group->second.test(page % kGroupPages);
}

Status Overlay::Read(uint64_t offset, std::span<char> buffer) const {
  uint64_t page = offset / kPageBytes;
  while (!buffer.empty()) {
    size_t count = 1;
    if (const auto found = in_memory_.find(page); found != in_memory_.end()) {
      found->second.copy(buffer.data(), kPageBytes);
    } else {
      while (count * kPageBytes < buffer.size() && !in_memory_.contains(page + count)) ++count;
      RETURN_IF_ERROR(
          ReadExactlyAt(spill_.get(), buffer.first(count * kPageBytes), page * kPageBytes));
    }
    buffer = buffer.subspan(count * kPageBytes);
    page += count;
  }
  return OkStatus();
}

StatusOr<WrittenVolume> Overlay::ApplyTo(Volumes& volumes, const Volume& base) const {
  VolumeWriter writer(volumes, base);
  std::string buffer;
  for (const auto& [group, pages] : present_) {
    std::vector<Extent> runs;
    for (size_t i = 0; i < kGroupPages; ++i) {
      if (pages.test(i)) AppendExtent(runs, {(group * kGroupPages + i) * kPageBytes, kPageBytes});
    }
    for (const Extent& run : runs) {
      buffer.resize(run.size);
      RETURN_IF_ERROR(Read(run.offset, buffer));
      RETURN_IF_ERROR(writer.Write(run.offset, buffer));
    }
  }
  return writer.Finish();
}

}  // namespace snapvm::snapshot
