#include "snapshot/read_ahead.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/units.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kWindowBytes = 256 * kKiB;
constexpr uint64_t kMaxWindows = 16;

// Most files are shorter, and reading past their end would be a waste.
constexpr uint64_t kMinStreakBytes = 512 * kKiB;

}  // namespace

Status ReadAhead::Read(uint64_t offset, std::span<char> buffer) {
  Follow({offset, buffer.size()});
  while (!buffer.empty()) {
    const uint64_t skip = offset % kWindowBytes;
    const std::span<char> part = buffer.first(std::min(buffer.size(), kWindowBytes - skip));
    const auto window = windows_.find(offset - skip);
    if (window != windows_.end() && window->second.get().ok()) {
      window->second.get()->copy(part.data(), part.size(), skip);
    } else {
      RETURN_IF_ERROR(volumes_->Read(volume_, offset, part));
    }
    buffer = buffer.subspan(part.size());
    offset += part.size();
  }
  return OkStatus();
}

void ReadAhead::Follow(Extent read) {
  streak_ = read.offset == streak_.end() ? Extent{streak_.offset, streak_.size + read.size} : read;
  if (streak_.size < kMinStreakBytes) return;
  // Never further ahead than the streak is long, so that at least half of the work is of use.
  const uint64_t first = read.offset - read.offset % kWindowBytes;
  const uint64_t count = std::min({kMaxWindows, 2 * CoreCount(), streak_.size / kWindowBytes});
  const uint64_t end = std::min(first + count * kWindowBytes, volume_.size_bytes);
  std::erase_if(windows_,
                [&](const auto& each) { return each.first < first || each.first >= end; });
  for (uint64_t offset = first; offset < end; offset += kWindowBytes) {
    if (windows_.contains(offset)) continue;
    const auto fetch = [volumes = volumes_, volume = volume_, offset]() -> StatusOr<std::string> {
      std::string content(std::min(kWindowBytes, volume.size_bytes - offset), '\0');
      RETURN_IF_ERROR(volumes->Read(volume, offset, content, Volumes::Reuse::kUnlikely));
      return content;
    };
    windows_[offset] = Async(fetch);
  }
}

}  // namespace snapvm::snapshot
