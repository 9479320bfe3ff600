// Has the kernel read parts of files into its cache before a guest asks for them.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "base/extent.h"
#include "base/fd.h"
#include "base/mutex.h"

namespace snapvm::vmm {

// Its thread only asks, and waits for no answer, so it is safe on a file that this process serves.
// Putting pages into the cache with FUSE_NOTIFY_STORE is not: that waits, beyond the reach of
// SIGKILL, for any read of the same pages that a worker has yet to answer.
//
// A job is dropped if its queue is full. Thread-safe.
class Prefetcher {
 public:
  // Its jobs are dropped once it is closed.
  using File = std::weak_ptr<const Fd>;

  Prefetcher();

  // For a guest that is starting. These run in order, before all background jobs.
  void EnqueueUrgent(const File& file, const std::vector<Extent>& extents);

  // For a guest that is running. Each file has a few places in the queue, so none can fill it.
  void EnqueueBackground(const File& file, const std::vector<Extent>& extents);

  // Whether a read comes from here, and so says nothing about a guest.
  bool IsReader(pid_t thread) const { return thread == thread_id_; }

 private:
  struct Job {
    File file;
    Extent extent;
  };

  void Run(const std::stop_token& stop);

  std::atomic<pid_t> thread_id_ = -1;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> urgent_ ABSL_GUARDED_BY(mutex_);
  std::deque<Job> background_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace snapvm::vmm
