// What the host lets the daemon have: the least that the machine, the daemon's cgroups and its
// resource limits allow.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace snapvm::server {

struct HostMemory {
  uint64_t total_bytes = 0;
  uint64_t available_bytes = 0;  // Without swapping.
};

// For the daemon with its VMs. It is read anew each time, since a limit can change.
HostMemory ReadHostMemory();

// `memory`, within the limits of a cgroup of either version and of its ancestors.
HostMemory WithinCgroup(HostMemory memory, const std::string& directory);

uint64_t MaxDescriptors();
uint64_t MaxThreads();

// How many stacks fit into the address space.
uint64_t MaxStacks();

// NO_CAPACITY if the host has refused a thread, a descriptor or memory. Otherwise `status`.
Status ExplainShortage(const Status& status);

}  // namespace snapvm::server
