#include "snapshot/pins.h"

#include <utility>

#include "snapshot/roots.h"

namespace snapvm::snapshot {

Pin Pins::Add(Roots roots) {
  const auto shared = std::make_shared<const Roots>(std::move(roots));
  MutexLock lock(mutex_);
  if (recorded_) recorded_->push_back(shared);
  const auto place = pinned_.insert(pinned_.end(), shared);
  lock.unlock();
  return {this, [this, place](const void*) {
            const MutexLock release(mutex_);
            pinned_.erase(place);
          }};
}

void Pins::StartRecording() {
  const MutexLock lock(mutex_);
  recorded_.emplace(pinned_.begin(), pinned_.end());
}

std::vector<std::shared_ptr<const Roots>> Pins::StopRecording() {
  const MutexLock lock(mutex_);
  return std::exchange(recorded_, std::nullopt)
      .value_or(std::vector<std::shared_ptr<const Roots>>());
}

}  // namespace snapvm::snapshot
