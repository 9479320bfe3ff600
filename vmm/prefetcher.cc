#include "vmm/prefetcher.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.h"

namespace snapvm::vmm {
namespace {

constexpr size_t kMaxUrgentJobs = 65536;
constexpr ptrdiff_t kMaxBackgroundJobsPerFile = 16;

// The kernel cuts a longer request short.
constexpr uint64_t kMaxAdviceBytes = 128 * kKiB;

// The kernel leaves out pages that it has, and waits while the file's server has enough to do.
void Ask(int file, Extent extent) {
  for (uint64_t offset = extent.offset; offset < extent.end(); offset += kMaxAdviceBytes) {
    const uint64_t size = std::min(extent.end() - offset, kMaxAdviceBytes);
    posix_fadvise(file, static_cast<off_t>(offset), static_cast<off_t>(size), POSIX_FADV_WILLNEED);
  }
}

}  // namespace

Prefetcher::Prefetcher() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Prefetcher::EnqueueUrgent(const File& file, const std::vector<Extent>& extents) {
  const MutexLock lock(mutex_);
  for (const Extent& extent : extents) {
    if (urgent_.size() < kMaxUrgentJobs) urgent_.push_back({file, extent});
  }
  changed_.notify_one();
}

void Prefetcher::EnqueueBackground(const File& file, const std::vector<Extent>& extents) {
  if (extents.empty()) return;
  const MutexLock lock(mutex_);
  ptrdiff_t waiting =
      std::ranges::count(background_, file.lock(), [](const Job& job) { return job.file.lock(); });
  for (const Extent& extent : extents) {
    if (waiting++ < kMaxBackgroundJobsPerFile) background_.push_back({file, extent});
  }
  changed_.notify_one();
}

void Prefetcher::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "prefetch");
  thread_id_ = gettid();
  const auto any = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !urgent_.empty() || !background_.empty();
  };
  MutexLock lock(mutex_);
  while (changed_.wait(lock, stop, any) && !stop.stop_requested()) {
    std::deque<Job>& jobs = urgent_.empty() ? background_ : urgent_;
    const Job job = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    if (const std::shared_ptr<const Fd> file = job.file.lock()) Ask(file->get(), job.extent);
    lock.lock();
  }
}

}  // namespace snapvm::vmm
