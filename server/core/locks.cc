#include "server/core/locks.h"

#include <array>
#include <atomic>
#include <memory>

#include "base/log.h"
#include "base/status.h"

namespace snapvm::server {
namespace {

#if !defined(NDEBUG) || defined(SNAPVM_SANITIZED)
constexpr bool kAbortOnLockOrder = true;
#else
constexpr bool kAbortOnLockOrder = false;
#endif

// By rank, how many exclusive locks a thread has taken and not released. A lease may be released on
// another thread, even after this one has ended.
using HeldLocks = std::array<std::atomic<int>, static_cast<size_t>(LockKind::kBlock) + 1>;
thread_local const auto held_by_thread = std::make_shared<HeldLocks>();

void CheckLockOrder(LockKind wanted, Deadline deadline) {
  if (deadline <= Clock::now()) return;
  const HeldLocks& held = *held_by_thread;
  const bool several =
      wanted == LockKind::kSnapshot ||
      (wanted == LockKind::kRecord && held[static_cast<size_t>(LockKind::kImport)] > 0);
  for (size_t rank = static_cast<size_t>(wanted) + (several ? 1 : 0); rank < held.size(); ++rank) {
    if (held[rank] == 0) continue;
    Log(LogLevel::kError, "lock order violated: waiting for rank ", static_cast<int>(wanted),
        " while holding rank ", rank);
    SNAPVM_CHECK(!kAbortOnLockOrder);
  }
}

}  // namespace

std::optional<Lease> LockTable::LockExclusive(const LockKey& key, Deadline deadline) {
  CheckLockOrder(key.kind, deadline);
  MutexLock lock(mutex_);
  while (holders_.contains(key)) {
    if (Clock::now() >= deadline) return std::nullopt;
    released_.wait_until(lock, deadline);
  }
  holders_[key] = kExclusive;
  const auto rank = static_cast<size_t>(key.kind);
  ++(*held_by_thread)[rank];
  return Lease([this, key, rank, held = held_by_thread] {
    --(*held)[rank];
    Unlock(key);
  });
}

std::optional<Lease> LockTable::LockShared(const LockKey& key, Deadline deadline) {
  CheckLockOrder(key.kind, deadline);
  MutexLock lock(mutex_);
  while (holders_[key] == kExclusive) {
    if (Clock::now() >= deadline) return std::nullopt;
    released_.wait_until(lock, deadline);
  }
  ++holders_[key];
  return Lease([this, key] { Unlock(key); });
}

void LockTable::Unlock(const LockKey& key) {
  const MutexLock lock(mutex_);
  if (--holders_[key] <= 0) holders_.erase(key);
  released_.notify_all();
}

}  // namespace snapvm::server
