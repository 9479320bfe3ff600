#include "server/capacity.h"

#include <cstdlib>
#include <limits>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kOvercommit = 4;

// What a VM's process needs before its guest has done anything, with a margin.
constexpr uint64_t kStartBytes = 64 * kMiB;

// A line of /proc/meminfo. One that cannot be read sets no limit.
uint64_t HostMemory(std::string_view field) {
  const std::string text = ReadFile("/proc/meminfo", kMiB).value_or("");
  const size_t at = text.find(field);
  if (at == std::string::npos) return std::numeric_limits<uint64_t>::max() / kOvercommit;
  return std::strtoull(text.c_str() + at + field.size(), nullptr, 10) * kKiB;
}

}  // namespace

Capacity::Capacity(uint64_t max_guests, uint64_t memory_bytes)
    : max_guests_(max_guests),
      max_memory_bytes_(memory_bytes > 0 ? memory_bytes : kOvercommit * HostMemory("MemTotal:")) {}

StatusOr<std::vector<Lease>> Capacity::Reserve(uint64_t count, uint64_t memory_bytes,
                                               uint64_t replaced_bytes) {
  const auto refuse = [&](const std::string& cause) {
    return Error(v1::NO_CAPACITY,
                 Cat("no room to run ", count, " more session", count == 1 ? "" : "s", " of ",
                     FormatSize(memory_bytes), ": ", cause, "; pause or remove some"));
  };
  if (const uint64_t available = HostMemory("MemAvailable:"); available < count * kStartBytes) {
    return refuse(Cat("the host has only ", FormatSize(available), " of memory free"));
  }
  const std::lock_guard lock(mutex_);
  if (guests_ + count > max_guests_ + (replaced_bytes > 0 ? 1 : 0)) {
    return refuse(Cat(guests_, " are running, and --max-running is ", max_guests_));
  }
  if (memory_bytes_ + count * memory_bytes > max_memory_bytes_ + replaced_bytes) {
    return refuse(Cat("running sessions have ", FormatSize(memory_bytes_),
                      ", and --guest-memory is ", FormatSize(max_memory_bytes_)));
  }
  guests_ += count;
  memory_bytes_ += count * memory_bytes;
  std::vector<Lease> leases;
  leases.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    leases.emplace_back([this, memory_bytes] {
      const std::lock_guard give_back(mutex_);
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
