#include "server/images/builder_slots.h"

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::server {

StatusOr<Lease> BuilderSlots::Take(const std::string& tenant, Deadline deadline,
                                   const std::function<Status()>& waiting) {
  MutexLock lock(mutex_);
  for (bool told = false; holders_.count(tenant) >= kForTenant || holders_.size() >= kInAll;
       told = !told) {
    if (Clock::now() >= deadline) {
      return Error(v1::NO_CAPACITY, Cat("no image builder came free; a token has ", kForTenant,
                                        " at once, and all tokens ", kInAll));
    }
    if (told) {
      released_.wait_for(lock, std::chrono::seconds(1));
      continue;
    }
    lock.unlock();
    RETURN_IF_ERROR(waiting());
    lock.lock();
  }
  return Lease([this, holder = holders_.insert(tenant)] {
    const MutexLock done(mutex_);
    holders_.erase(holder);
    released_.notify_all();
  });
}

}  // namespace snapvm::server
