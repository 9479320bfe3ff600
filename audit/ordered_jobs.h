// Keeps the processors busy with jobs whose results are wanted in order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <utility>

#include "base/parallel.h"
#include "base/status.h"

namespace snapvm::audit {

// For one thread, which also takes the results. Destruction waits for the jobs that are running, so
// declare it after all that they use.
template <typename Result>
class OrderedJobs {
 public:
  explicit OrderedJobs(std::function<Status(Result)> take) : take_(std::move(take)) {}

  // Starts a job, and takes the oldest results while too many are under way.
  template <typename Job>
  Status Add(Job job) {
    running_.push_back(Async(std::move(job)));
    ++started_;
    return TakeFirst(started_ - std::min<uint64_t>(started_, std::min(CoreCount() + 1, kMaxJobs)));
  }

  // Returns once the results of the first `count` jobs have been taken.
  Status TakeFirst(uint64_t count) {
    while (started_ - running_.size() < count) {
      Result result = running_.front().get();
      running_.pop_front();
      RETURN_IF_ERROR(take_(std::move(result)));
    }
    return OkStatus();
  }

  Status TakeAll() { return TakeFirst(started_); }
  uint64_t started() const { return started_; }

 private:
  // One thread feeds them all, and cannot keep up with more.
  static constexpr size_t kMaxJobs = 8;

  const std::function<Status(Result)> take_;
  std::deque<std::future<Result>> running_;
  uint64_t started_ = 0;
};

}  // namespace snapvm::audit
