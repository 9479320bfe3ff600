#include "snapshot/read_ahead.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/units.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kWindowBytes = 256 * kKiB;
constexpr uint64_t kMaxWindows = 16;
constexpr size_t kMaxFetchers = 4;
constexpr std::chrono::milliseconds kFetcherIdleTime(200);

// Most files are shorter, and reading past their end would be a waste.
constexpr uint64_t kMinStreakBytes = 512 * kKiB;

}  // namespace

ReadAhead::~ReadAhead() {
  const MutexLock lock(mutex_);
  stopping_ = true;
  wanted_.notify_all();
}

Volume ReadAhead::volume() const {
  const MutexLock lock(mutex_);
  return volume_;
}

Status ReadAhead::Read(uint64_t offset, std::span<char> buffer) {
  MutexLock lock(mutex_);
  const Volume volume = volume_;
  Follow({offset, buffer.size()});
  while (!buffer.empty()) {
    const uint64_t skip = offset % kWindowBytes;
    const std::span<char> part = buffer.first(std::min(buffer.size(), kWindowBytes - skip));
    const auto found = windows_.find(offset - skip);
    const std::shared_ptr<Window> window = found != windows_.end() ? found->second : nullptr;
    // This thread would only wait, so it fetches too. That also serves if there is no other.
    while (window != nullptr && window->state < Window::State::kFetched) {
      if (!FetchNext(lock)) fetched_.wait(lock);
    }
    if (window != nullptr && window->state == Window::State::kFetched) {
      std::copy_n(window->content.get() + skip, part.size(), part.data());
    } else {
      lock.unlock();
      RETURN_IF_ERROR(volumes_.Read(volume, offset, part));
      lock.lock();
    }
    buffer = buffer.subspan(part.size());
    offset += part.size();
  }
  return OkStatus();
}

void ReadAhead::Rebase(const Volume& volume, const std::function<bool(Extent)>& differs) {
  const MutexLock lock(mutex_);
  volume_ = volume;
  Drop(differs);
}

void ReadAhead::Follow(Extent read) {
  streak_ = read.offset == streak_.end() ? Extent{streak_.offset, streak_.size + read.size} : read;
  if (streak_.size < kMinStreakBytes) return;
  // Never further ahead than the streak is long, so that at least half of the work is of use.
  const uint64_t first = read.offset - read.offset % kWindowBytes;
  const uint64_t count = std::min(kMaxWindows, streak_.size / kWindowBytes);
  const uint64_t end = std::min(first + count * kWindowBytes, volume_.size_bytes);
  Drop([&](Extent window) { return window.offset < first || window.offset >= end; });
  // Half of them at a time, since waking a thread for each is a good part of its cost.
  if (2 * windows_.size() > count) return;
  for (uint64_t offset = first; offset < end; offset += kWindowBytes) {
    if (windows_.contains(offset)) continue;
    const auto window = windows_[offset] = std::make_shared<Window>();
    window->extent = {offset, std::min(kWindowBytes, volume_.size_bytes - offset)};
  }
  wanted_.notify_all();
  if (working_ > 0) return;
  workers_.clear();
  // One core is the guest's.
  while (working_ < std::clamp<size_t>(CoreCount() - 1, 1, kMaxFetchers)) {
    StatusOr<std::jthread> worker = StartThread("read-ahead", [this] { Work(); });
    if (!worker.ok()) break;
    workers_.push_back(*std::move(worker));
    ++working_;
  }
}

void ReadAhead::Drop(const std::function<bool(Extent)>& unwanted) {
  for (auto each = windows_.begin(); each != windows_.end();) {
    Window& window = *each->second;
    if (!unwanted(window.extent)) {
      ++each;
      continue;
    }
    if (window.content != nullptr) buffers_.push_back(std::move(window.content));
    window.state = Window::State::kFailed;
    each = windows_.erase(each);
  }
}

// False if no window is wanted. It releases the lock meanwhile.
bool ReadAhead::FetchNext(MutexLock& lock) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const auto next = std::ranges::find(windows_, Window::State::kWanted,
                                      [](const auto& each) { return each.second->state; });
  if (next == windows_.end()) return false;
  const std::shared_ptr<Window> window = next->second;
  window->state = Window::State::kFetching;
  if (buffers_.empty()) buffers_.push_back(std::make_unique_for_overwrite<char[]>(kWindowBytes));
  std::unique_ptr<char[]> content = std::move(buffers_.back());
  buffers_.pop_back();
  const Volume volume = volume_;
  lock.unlock();
  const Status status =
      volumes_.Read(volume, window->extent.offset, {content.get(), window->extent.size},
                    Volumes::Reuse::kUnlikely);
  lock.lock();
  window->content = std::move(content);
  window->state = status.ok() ? Window::State::kFetched : Window::State::kFailed;
  fetched_.notify_all();
  return true;
}

void ReadAhead::Work() {
  MutexLock lock(mutex_);
  for (bool idle = false; !stopping_;) {
    if (FetchNext(lock)) {
      idle = false;
    } else if (idle) {
      break;
    } else {
      idle = wanted_.wait_for(lock, kFetcherIdleTime) == std::cv_status::timeout;
    }
  }
  if (--working_ > 0) return;
  Drop([](Extent) { return true; });
  buffers_.clear();
  fetched_.notify_all();
}

}  // namespace snapvm::snapshot
