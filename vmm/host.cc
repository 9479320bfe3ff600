#include "vmm/host.h"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <limits>
#include <thread>

#include "base/fd.h"

namespace snapvm::vmm {
namespace {

bool HasHardwareVirtualisation() {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  constexpr unsigned kVmx = 1U << 5;
  constexpr unsigned kSvm = 1U << 2;
  return (__get_cpuid(1, &a, &b, &c, &d) != 0 && (c & kVmx) != 0) ||
         (__get_cpuid(0x80000001, &a, &b, &c, &d) != 0 && (c & kSvm) != 0);
}

struct ClockPair {
  uint64_t ticks = 0;
  Deadline time;
};

// Of several tries, the one in which the two clocks were read closest together.
ClockPair ReadClocks() {
  ClockPair best;
  uint64_t best_gap = std::numeric_limits<uint64_t>::max();
  for (int i = 0; i < 16; ++i) {
    const uint64_t before = __builtin_ia32_rdtsc();
    const Deadline time = Clock::now();
    const uint64_t gap = __builtin_ia32_rdtsc() - before;
    if (gap >= best_gap) continue;
    best_gap = gap;
    best = {before + gap / 2, time};
  }
  return best;
}

}  // namespace

Status ProbeKvm() {
  // Without these, a /dev/kvm can only be one of the paravirtual kinds that need a special guest.
  if (!HasHardwareVirtualisation()) {
    return absl::FailedPreconditionError("the processor offers neither VT-x nor AMD-V");
  }
  ASSIGN_OR_RETURN(const Fd kvm, OpenFile("/dev/kvm", O_RDWR));
  if (ioctl(kvm.get(), KVM_GET_API_VERSION, 0) != KVM_API_VERSION) {
    return absl::FailedPreconditionError("/dev/kvm has an unknown version");
  }
  const Fd vm(TEMP_FAILURE_RETRY(ioctl(kvm.get(), KVM_CREATE_VM, 0)));
  return vm.valid() ? OkStatus() : ErrnoError("make a VM with /dev/kvm");
}

std::string CpuVendor() {
  unsigned highest_leaf = 0;
  unsigned letters[3] = {};
  __get_cpuid(0, &highest_leaf, &letters[0], &letters[2], &letters[1]);
  return {reinterpret_cast<const char*>(letters), sizeof letters};
}

uint64_t MeasureTscKhz() {
  const ClockPair start = ReadClocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const ClockPair end = ReadClocks();
  const std::chrono::duration<double, std::milli> elapsed = end.time - start.time;
  return static_cast<uint64_t>(static_cast<double>(end.ticks - start.ticks) / elapsed.count());
}

}  // namespace snapvm::vmm
