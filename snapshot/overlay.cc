#include "snapshot/overlay.h"

#include <fcntl.h>

#include <algorithm>
#include <iterator>

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kReservePages = 256 * kMiB / kPageBytes;
constexpr size_t kRunsPerCopy = 65536;

}  // namespace

Status Overlay::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset % kPageBytes == 0 && data.size() % kPageBytes == 0);
  uint64_t page = offset / kPageBytes;
  while (!data.empty()) {
    size_t count = 0;
    while (count * kPageBytes < data.size() &&
           (in_memory_.size() < memory_limit_pages_ || in_memory_.contains(page + count))) {
      Keep(page + count, data.substr(count * kPageBytes));
      ++count;
    }
    if (count == 0) {
      while (count * kPageBytes < data.size() && !in_memory_.contains(page + count)) ++count;
      if (const Status spilled = Spill(page, data.substr(0, count * kPageBytes)); !spilled.ok()) {
        if (in_memory_.size() + count > memory_limit_pages_ + kReservePages)
          return storage::ExplainScratchError(spilled);
        for (size_t i = 0; i < count; ++i) Keep(page + i, data.substr(i * kPageBytes));
      }
    }
    written_.Insert({page * kPageBytes, count * kPageBytes});
    data.remove_prefix(count * kPageBytes);
    page += count;
  }
  return OkStatus();
}

void Overlay::Keep(uint64_t page, std::string_view content) {
  char*& place = in_memory_[page];
  if (place == nullptr && !unused_.empty()) {
    place = unused_.back();
    unused_.pop_back();
  }
  if (place == nullptr) place = arena_.NewPage();
  content.copy(place, kPageBytes);
}

Status Overlay::Spill(uint64_t page, std::string_view run) {
  RETURN_IF_ERROR(storage::CheckScratchSpace(scratch_directory_, run.size()));
  if (!spill_.valid()) {
    ASSIGN_OR_RETURN(spill_, MakeScratchFile(scratch_directory_));
  }
  return WriteAllAt(spill_.get(), run, page * kPageBytes);
}

void Overlay::Discard(Extent extent) {
  SNAPVM_CHECK(extent.offset % kPageBytes == 0 && extent.size % kPageBytes == 0);
  if (extent.size == 0) return;
  for (const Extent& run : written_.RunsIn(extent)) Forget(run);
  written_.Erase(extent);

  uint64_t offset = extent.offset;
  uint64_t end = extent.end();
  auto next = discarded_.upper_bound(offset);
  if (next != discarded_.begin() && std::prev(next)->second >= offset) --next;
  for (; next != discarded_.end() && next->first <= end; next = discarded_.erase(next)) {
    offset = std::min(offset, next->first);
    end = std::max(end, next->second);
  }
  discarded_.emplace_hint(next, offset, end);
}

void Overlay::Forget(Extent run) {
  for (uint64_t page = run.offset / kPageBytes; page < run.end() / kPageBytes; ++page) {
    if (const auto kept = in_memory_.extract(page)) unused_.push_back(kept.mapped());
  }
  if (!spill_.valid()) return;
  // A file system that cannot do this gives the room back when the file is closed.
  fallocate(spill_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(run.offset), static_cast<off_t>(run.size));
}

Status Overlay::Merge(const Overlay& newer) {
  for (const auto& [offset, end] : newer.discarded_) Discard({offset, end - offset});
  std::string buffer;
  return newer.written_.ForEachRun([&](Extent run) {
    buffer.resize(run.size);
    RETURN_IF_ERROR(newer.Read(run.offset, buffer));
    return Write(run.offset, buffer);
  });
}

bool Overlay::AnyDiscarded(Extent range) const {
  const auto next = discarded_.lower_bound(range.end());
  return next != discarded_.begin() && std::prev(next)->second > range.offset;
}

bool Overlay::Has(uint64_t offset) const {
  return written_.Has(offset) || AnyDiscarded({offset, kPageBytes});
}

bool Overlay::HasAny(Extent range) const {
  return AnyDiscarded(range) || !written_.RunsIn(range).empty();
}

Status Overlay::Read(uint64_t offset, std::span<char> buffer) const {
  const auto is_spilled = [this](uint64_t page) {
    return !in_memory_.contains(page) && written_.Has(page * kPageBytes);
  };
  uint64_t page = offset / kPageBytes;
  while (!buffer.empty()) {
    size_t count = 1;
    if (const auto found = in_memory_.find(page); found != in_memory_.end()) {
      std::copy_n(found->second, kPageBytes, buffer.data());
    } else if (is_spilled(page)) {
      while (count * kPageBytes < buffer.size() && is_spilled(page + count)) ++count;
      RETURN_IF_ERROR(
          ReadExactlyAt(spill_.get(), buffer.first(count * kPageBytes), page * kPageBytes));
    } else {
      std::fill_n(buffer.data(), kPageBytes, '\0');
    }
    buffer = buffer.subspan(count * kPageBytes);
    page += count;
  }
  return OkStatus();
}

StatusOr<WrittenVolume> Overlay::ApplyTo(Volumes& volumes, const Volume& base,
                                         WriteOptions options) const {
  for (const auto& [start, end] : discarded_) {
    uint64_t offset = start;
    for (const Extent& run : written_.RunsIn({offset, end - offset})) {
      if (run.offset > offset) options.zeroed.push_back({offset, run.offset - offset});
      offset = run.end();
    }
    if (offset < end) options.zeroed.push_back({offset, end - offset});
  }
  if (!discarded_.empty()) options.zeroed = JoinExtents(std::move(options.zeroed), 0);

  VolumeWriter writer(volumes, base, std::move(options));
  const auto read = [this](uint64_t offset, std::span<char> pages) { return Read(offset, pages); };
  std::vector<Extent> runs;
  RETURN_IF_ERROR(written_.ForEachRun([&](Extent run) {
    AppendExtent(runs, run);
    return runs.size() < kRunsPerCopy ? OkStatus() : writer.Copy(std::exchange(runs, {}), read);
  }));
  RETURN_IF_ERROR(writer.Copy(runs, read));
  return writer.Finish();
}

}  // namespace snapvm::snapshot
