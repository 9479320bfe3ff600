// QEMU processes that are started ahead of need, since starting one takes longer than a restore.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <thread>

#include "base/mutex.h"
#include "vmm/qemu/qemu_vm.h"

namespace snapvm::vmm {

// Keeps up to `count` spares, of the shapes that were asked for last. Thread-safe.
class SparePool {
 public:
  SparePool(QemuHost& host, size_t count);

  // A process that is ready for QemuVm::Restore: a spare, or else a new one.
  StatusOr<std::unique_ptr<QemuVm>> Take(const Shape& shape);

  // Asks for one more spare of this shape, in place of the oldest if need be.
  void Replenish(const Shape& shape);

 private:
  void Run(const std::stop_token& stop);

  QemuHost& host_;
  const size_t count_;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::unique_ptr<QemuVm>> ready_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  std::deque<Shape> wanted_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace snapvm::vmm
