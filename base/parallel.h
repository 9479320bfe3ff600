// Spreading independent work over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "base/thread.h"

namespace snapvm {

inline size_t CoreCount() {
  static const size_t count = std::max(1U, std::thread::hardware_concurrency());
  return count;
}

// Calls `work(i)` for each i below `count`, on up to `threads` threads, this one among them.
template <typename Work>
void ParallelFor(size_t count, size_t threads, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < std::min(threads, count); ++i) {
    StatusOr<std::jthread> helper = StartThread("parallel", run);
    if (!helper.ok()) break;
    helpers.push_back(*std::move(helper));
  }
  run();
}

}  // namespace snapvm
