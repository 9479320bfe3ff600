#include "server/proxy/turn.h"

#include <utility>

namespace snapvm::server {
namespace {

// A guest that is never answered cannot make a turn remember more.
constexpr size_t kMaxBodiesOfTurn = 256;

}  // namespace

void Turn::SetCaptured() {
  const MutexLock lock(mutex_);
  captured_ = true;
  for (const auto& wake : watchers_) wake();
}

void Turn::Settle(StatusOr<Steps> outcome) {
  MutexLock lock(mutex_);
  outcome_ = std::move(outcome);
  for (const auto& wake : watchers_) wake();
  const std::vector<std::function<void()>> deferred = std::exchange(deferred_, {});
  lock.unlock();
  for (const auto& work : deferred) work();
}

bool Turn::Join(const std::string& body_hash, bool always) {
  const MutexLock lock(mutex_);
  const bool untouched = !answered_ && (!outcome_ || outcome_->ok());
  if (!always && !(untouched && (requests_ > 0 || body_hashes_.contains(body_hash)))) return false;
  ++requests_;
  if (body_hashes_.size() < kMaxBodiesOfTurn) body_hashes_.insert(body_hash);
  return true;
}

void Turn::SetAnswered() {
  const MutexLock lock(mutex_);
  answered_ = true;
}

void Turn::Leave() {
  const MutexLock lock(mutex_);
  --requests_;
}

StatusOr<bool> Turn::MayAnswer() const {
  const MutexLock lock(mutex_);
  if (!outcome_) return captured_;
  RETURN_IF_ERROR(outcome_->status());
  return true;
}

std::optional<StatusOr<Turn::Steps>> Turn::outcome() const {
  const MutexLock lock(mutex_);
  return outcome_;
}

Lease Turn::Watch(std::function<void()> wake) {
  const MutexLock lock(mutex_);
  const auto watcher = watchers_.insert(watchers_.end(), std::move(wake));
  return Lease([this, watcher] {
    const MutexLock done(mutex_);
    watchers_.erase(watcher);
  });
}

void Turn::WhenSettled(std::function<void()> work) {
  MutexLock lock(mutex_);
  if (!outcome_) return deferred_.push_back(std::move(work));
  lock.unlock();
  work();
}

}  // namespace snapvm::server
