// A jailed helper's own side. Its main function calls CloseJail before it receives anything, or
// PrintVersion if it was given any argument.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <new>

#include "base/process.h"
#include "server/helper/frames.h"
#include "vmm/jail/install_filter.h"

namespace snapvm::helper {

// There is nobody to tell when the daemon cannot be reached.
inline void Require(bool condition) {
  if (!condition) _exit(1);
}

inline void Send(std::string_view message, std::string_view payload = "") {
  Require(SendFrame(kSocket, message, payload).ok());
}

inline Frame Receive() {
  constexpr size_t kMaxMessageBytes = 64 * kMiB;
  StatusOr<Frame> frame = ReceiveFrame(kSocket, kMaxMessageBytes);
  Require(frame.ok());
  return *std::move(frame);
}

// No file can be opened afterwards, so libraries must have loaded all that they need.
inline void CloseJail(uint64_t memory_bytes) {
  // This holds even where an operator has waived the jail's own limit.
  const rlimit memory{memory_bytes, memory_bytes};
  constexpr rlimit kNone{0, 0};
  Require(setrlimit(RLIMIT_DATA, &memory) == 0 && setrlimit(RLIMIT_CORE, &kNone) == 0);
  std::set_new_handler([] { _exit(kOutOfMemoryStatus); });
  Send("", Version());
  const std::string filter = Receive().payload;
  Require(filter.empty() || vmm::jail::InstallFilter(filter.data(), filter.size()));
  Send("");
}

// Shows that the program's libraries can be loaded. Returns its exit status.
inline int PrintVersion() { return WriteAll(STDOUT_FILENO, Version()).ok() ? 0 : 1; }

}  // namespace snapvm::helper
