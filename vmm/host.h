// What this host's processor and kernel can do for a guest.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace snapvm::vmm {

// OK if this user can make a KVM virtual machine with what a VMM needs of one.
Status ProbeKvm();

// Such as "GenuineIntel".
std::string CpuVendor();

// The rate of the processor's time stamp counter. Takes some milliseconds to measure.
uint64_t MeasureTscKhz();

}  // namespace snapvm::vmm
