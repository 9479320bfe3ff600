// The kernel is slow to end a shortage of memory. With no swap, it counts reading the same programs
// back from the disk as progress, for minutes. And it kills one process at a time, which must then
// wait its turn for the CPU among all those that are spinning for memory.
#pragma once

#include "base/status.h"
#include "vmm/guest/workload.h"

namespace snapvm::guest {

// Starts a thread that sleeps until the workload stalls for memory, and kills its largest processes
// if it has really run out. `workload` must last as long as the process.
Status WatchForThrashing(Workload& workload);

}  // namespace snapvm::guest
