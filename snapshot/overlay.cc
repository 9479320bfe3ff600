#include "snapshot/overlay.h"

#include <algorithm>

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kReservePages = 256 * kMiB / kPageBytes;
constexpr size_t kRunsPerCopy = 65536;

}  // namespace

Status Overlay::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset % kPageBytes == 0 && data.size() % kPageBytes == 0);
  uint64_t page = offset / kPageBytes;
  while (!data.empty()) {
    size_t count = 1;
    if (in_memory_.size() < memory_limit_pages_ || in_memory_.contains(page)) {
      Keep(page, data);
    } else {
      while (count * kPageBytes < data.size() && !in_memory_.contains(page + count)) ++count;
      if (const Status spilled = Spill(page, data.substr(0, count * kPageBytes)); !spilled.ok()) {
        if (in_memory_.size() + count > memory_limit_pages_ + kReservePages)
          return storage::ExplainScratchError(spilled);
        for (size_t i = 0; i < count; ++i) Keep(page + i, data.substr(i * kPageBytes));
      }
    }
    data.remove_prefix(count * kPageBytes);
    for (; count > 0; --count) Mark(page++);
  }
  return OkStatus();
}

void Overlay::Keep(uint64_t page, std::string_view content) {
  char*& place = in_memory_[page];
  if (place == nullptr) place = arena_.NewPage();
  content.copy(place, kPageBytes);
}

void Overlay::Mark(uint64_t page) {
  std::bitset<kGroupPages>& group = present_[page / kGroupPages];
  if (!group[page % kGroupPages]) ++pages_;
  group.set(page % kGroupPages);
}

Status Overlay::Spill(uint64_t page, std::string_view run) {
  RETURN_IF_ERROR(storage::CheckScratchSpace(scratch_directory_, run.size()));
  if (!spill_.valid()) {
    ASSIGN_OR_RETURN(spill_, MakeScratchFile(scratch_directory_));
  }
  return WriteAllAt(spill_.get(), run, page * kPageBytes);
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
      std::copy_n(found->second, kPageBytes, buffer.data());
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

std::vector<Extent> Overlay::RunsIn(uint64_t group) const {
  const std::bitset<kGroupPages>& pages = present_.at(group);
  std::vector<Extent> runs;
  for (size_t i = 0; i < kGroupPages; ++i) {
    if (pages[i]) AppendExtent(runs, {(group * kGroupPages + i) * kPageBytes, kPageBytes});
  }
  return runs;
}

Status Overlay::ForEachRun(const std::function<Status(uint64_t, std::string_view)>& take) const {
  std::string buffer;
  for (const auto& group : present_) {
    for (const Extent& run : RunsIn(group.first)) {
      buffer.resize(run.size);
      RETURN_IF_ERROR(Read(run.offset, buffer));
      RETURN_IF_ERROR(take(run.offset, buffer));
    }
  }
  return OkStatus();
}

StatusOr<WrittenVolume> Overlay::ApplyTo(Volumes& volumes, const Volume& base,
                                         WriteOptions options) const {
  VolumeWriter writer(volumes, base, std::move(options));
  const auto read = [this](uint64_t offset, std::span<char> pages) { return Read(offset, pages); };
  std::vector<Extent> runs;
  for (const auto& group : present_) {
    for (const Extent& run : RunsIn(group.first)) AppendExtent(runs, run);
    if (runs.size() >= kRunsPerCopy) RETURN_IF_ERROR(writer.Copy(std::exchange(runs, {}), read));
  }
  RETURN_IF_ERROR(writer.Copy(runs, read));
  return writer.Finish();
}

}  // namespace snapvm::snapshot
