#include "server/machine/capacity.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "server/core/host_limits.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kOvercommit = 4;
constexpr uint64_t kFreeShare = 16;

// What a VM's process needs before its guest has done anything, with a margin.
constexpr uint64_t kStartBytes = 64 * kMiB;

}  // namespace

Capacity::Capacity(uint64_t max_guests, uint64_t memory_bytes, uint64_t min_free_bytes)
    : max_guests_(max_guests),
      max_memory_bytes_(memory_bytes > 0 ? memory_bytes
                                         : kOvercommit * ReadHostMemory().total_bytes),
      min_free_bytes_(min_free_bytes > 0 ? min_free_bytes
                                         : std::clamp(ReadHostMemory().total_bytes / kFreeShare,
                                                      256 * kMiB, 16 * kGiB)) {}

uint64_t Capacity::available_bytes() { return ReadHostMemory().available_bytes; }

StatusOr<std::vector<Lease>> Capacity::Reserve(uint64_t count, uint64_t memory_bytes,
                                               uint64_t replaced_bytes) {
  const auto refuse = [&](const std::string& cause) {
    return Error(v1::NO_CAPACITY,
                 Cat("no room to run ", count, " more session", count == 1 ? "" : "s", " of ",
                     FormatSize(memory_bytes), ": ", cause, "; pause or remove some"));
  };
  // Others may take what is freed, so there is an end to trying.
  for (uint64_t evictions = 0;; ++evictions) {
    const uint64_t available = available_bytes();
    MutexLock lock(mutex_);
    if (guests_ + count > max_guests_ + (replaced_bytes > 0 ? 1 : 0)) {
      return refuse(Cat(guests_, " are running, and --max-running is ", max_guests_));
    }
    const uint64_t wanted = memory_bytes_ + count * memory_bytes;
    const uint64_t excess = wanted - std::min(wanted, max_memory_bytes_ + replaced_bytes);
    const uint64_t needed = min_free_bytes_ + count * kStartBytes;
    const uint64_t lacking = needed - std::min(needed, available);
    if (excess == 0 && lacking == 0) return Take(count, memory_bytes);
    const std::string cause =
        excess > 0 ? Cat("running sessions have ", FormatSize(memory_bytes_),
                         ", and --guest-memory is ", FormatSize(max_memory_bytes_))
                   : Cat("the host has only ", FormatSize(available),
                         " of memory free, and --min-free-memory is ", FormatSize(min_free_bytes_));
    lock.unlock();
    if (evictions == max_guests_ || !evictor_ || !evictor_({excess, lacking})) {
      return refuse(cause);
    }
  }
}

// Under mutex_.
std::vector<Lease> Capacity::Take(uint64_t count, uint64_t memory_bytes) {
  guests_ += count;
  memory_bytes_ += count * memory_bytes;
  std::vector<Lease> leases;
  leases.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    leases.emplace_back([this, memory_bytes] {
      const MutexLock give_back(mutex_);
      --guests_;
      memory_bytes_ -= memory_bytes;
    });
  }
  return leases;
}

StatusOr<Lease> Capacity::ReserveOne(uint64_t memory_bytes, uint64_t replaced_bytes) {
  ASSIGN_OR_RETURN(std::vector<Lease> leases, Reserve(1, memory_bytes, replaced_bytes));
  return std::move(leases[0]);
}

}  // namespace snapvm::server
