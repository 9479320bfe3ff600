// What must differ between copies of one snapshot: the time, randomness and the names.
#pragma once

#include <ctime>
#include <string_view>

#include "base/fd.h"

namespace snapvm::guest {

// Mounts a copy in memory over /etc/hosts, so that a fork's new name costs no write to its disk.
Status MountHostsFile();

// Holds its files open, since the workload may remove them.
class Identity {
 public:
  Identity();

  static Status SetClock(const timespec& now);

  // Moves the clock forward to `now` if it has fallen a little behind.
  static void AdvanceClock(const timespec& now);

  // Makes everything that the kernel's generator gives from now on depend on `entropy`.
  Status Reseed(std::string_view entropy) const;

  // Sets the host name, and makes it and localhost resolve.
  Status SetHostName(std::string_view name) const;

  // Replaces /run/snapvm/session.
  static Status SetSession(std::string_view id);

 private:
  const Fd random_;
  const Fd hosts_;
};

}  // namespace snapvm::guest
