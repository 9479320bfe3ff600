#include "vmm/qemu/spare_pool.h"

#include <algorithm>

#include "base/log.h"

namespace snapvm::vmm {
namespace {

// The guest that took the last spare needs the processor more, until its agent has answered.
constexpr std::chrono::milliseconds kDelay(150);

}  // namespace

SparePool::SparePool(QemuHost& host, size_t count)
    : host_(host), count_(count), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

StatusOr<std::unique_ptr<QemuVm>> SparePool::Take(const Shape& shape) {
  MutexLock lock(mutex_);
  for (auto it = ready_.begin(); it != ready_.end();) {
    if ((*it)->shape() != shape) {
      ++it;
      continue;
    }
    std::unique_ptr<QemuVm> spare = std::move(*it);
    it = ready_.erase(it);
    if (!spare->WaitForEnd(Clock::now()).ok()) return spare;
  }
  lock.unlock();
  return QemuVm::Launch(host_, shape, nullptr);
}

void SparePool::Replenish(const Shape& shape) {
  const MutexLock lock(mutex_);
  wanted_.push_back(shape);
  if (wanted_.size() > count_) wanted_.pop_front();
  changed_.notify_one();
}

void SparePool::Run(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (changed_.wait(
      lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !wanted_.empty(); })) {
    changed_.wait_for(lock, stop, kDelay, [] { return false; });
    if (stop.stop_requested()) return;
    const Shape shape = wanted_.front();
    wanted_.pop_front();
    // It could only take the place of one just like it.
    const auto alike = [&](const auto& spare) { return spare->shape() == shape; };
    if (ready_.size() == count_ && std::ranges::all_of(ready_, alike)) continue;
    lock.unlock();
    StatusOr<std::unique_ptr<QemuVm>> spare = QemuVm::Launch(host_, shape, nullptr);
    lock.lock();
    if (!spare.ok()) {
      Log(LogLevel::kWarning, "cannot start a spare VM: ", spare.status().message());
      continue;
    }
    ready_.push_back(*std::move(spare));
    if (ready_.size() > count_) ready_.pop_front();
    if (ready_.size() + wanted_.size() < count_) wanted_.push_back(shape);
  }
}

}  // namespace snapvm::vmm
