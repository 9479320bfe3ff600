// What must differ between copies of one snapshot: the time, randomness and the names.
#pragma once

#include <ctime>
#include <string_view>

#include "base/fd.h"
#include "vmm/guest/renewed_file.h"

namespace snapvm::guest {

// What /etc/hostname links to. It is in memory, so that a fork's new name costs no write to its
// disk.
inline constexpr char kHostNameFile[] = "/run/snapvm/hostname";

// Holds its device open, since the workload may remove it.
class Identity {
 public:
  Identity();

  static Status SetClock(const timespec& now);

  // Moves the clock forward to `now` if it has fallen a little behind.
  static void AdvanceClock(const timespec& now);

  // Makes everything that the kernel's generator gives from now on depend on `entropy`.
  Status Reseed(std::string_view entropy) const;

  Status SetHostName(std::string_view name);

  // Replaces /run/snapvm/session.
  Status SetSession(std::string_view id);

 private:
  const Fd random_;
  RenewedFile host_name_;
  RenewedFile session_;
};

}  // namespace snapvm::guest
