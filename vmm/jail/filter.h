// The system calls that a jailed VMM may make. Any other fails with ENOSYS, which a C library
// newer than this list takes as its cue to use an older call.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::vmm::jail {

// Programs for InstallFilter. The second is added to the first.
struct Filters {
  // While it loads its libraries and builds its machine: it may also read files and run programs.
  std::string start;
  // With a guest: memory, threads, clocks, KVM, and the descriptors that it has.
  std::string final;
};

// `is_pid_1` says that the process will be the first of a pid namespace.
StatusOr<Filters> CompileFilters(bool is_pid_1);

}  // namespace snapvm::vmm::jail
