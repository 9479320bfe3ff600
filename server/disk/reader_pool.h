// Starts readers of disks, shares them out, and keeps some between calls: one that has compared a
// session's disks before knows where that session's files are.
#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "server/disk/compare.h"
#include "server/disk/reader_process.h"
#include "server/helper/process.h"

namespace snapvm::server {

struct ReaderLimits {
  size_t busy = 32;
  size_t busy_for_caller = 8;
  size_t idle = 8;
  Duration wait_time = std::chrono::minutes(2);
  Duration idle_time = std::chrono::minutes(5);
  Duration work_time = std::chrono::minutes(10);
};

// Thread-safe.
class ReaderPool {
 public:
  ReaderPool(std::shared_ptr<HelperLauncher> launcher, const ReaderLimits& limits);

  // Has a reader do `work`, under this pool's time limit. NO_CAPACITY if none comes free.
  StatusOr<bool> Run(const DiskAccess& access, ReaderProcess::Work work);

 private:
  struct Idle {
    std::string session_id;
    Deadline expiry;
    std::unique_ptr<ReaderProcess> process;
  };

  // Counts the caller as busy. Null if it has to start a reader.
  StatusOr<std::unique_ptr<ReaderProcess>> Take(const DiskAccess& access,
                                                const std::function<bool()>& cancelled);
  void GiveBack(const DiskAccess& access, std::unique_ptr<ReaderProcess> process);
  void EndIdleReaders(const std::stop_token& stop);

  const std::shared_ptr<HelperLauncher> launcher_;
  const ReaderLimits limits_;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::multiset<std::string> busy_ ABSL_GUARDED_BY(mutex_);  // The caller of each.
  std::list<Idle> idle_ ABSL_GUARDED_BY(mutex_);             // The longest idle first.

  std::jthread reaper_;  // Last, so that it ends first.
};

}  // namespace snapvm::server
