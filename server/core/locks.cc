#include "server/core/locks.h"

namespace snapvm::server {

std::optional<Lease> Claims::Exclusive(const std::string& key, Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (!released_.wait_until(lock, deadline, [&] { return !holders_.contains(key); })) {
    return std::nullopt;
  }
  holders_[key] = kExclusive;
  return LeaseOn(key);
}

std::optional<Lease> Claims::Shared(const std::string& key, Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto open = [&] { return !holders_.contains(key) || holders_[key] != kExclusive; };
  if (!released_.wait_until(lock, deadline, open)) return std::nullopt;
  ++holders_[key];
  return LeaseOn(key);
}

Lease Claims::LeaseOn(const std::string& key) {
  return Lease([this, key] {
    const std::lock_guard lock(mutex_);
    if (--holders_[key] <= 0) holders_.erase(key);
    released_.notify_all();
  });
}

}  // namespace snapvm::server
