// Makes commands trust the daemon's certificate authority. It does so by variables and by files in
// memory, so that the disk, and any image made of it, trusts what it did before.
#pragma once

#include <string>

#include "base/mutex.h"
#include "vmm/guest/call.h"

namespace snapvm::guest {

// Thread-safe.
class CaTrust {
 public:
  // Puts the variables before the session's own in `spec`, which win. `authority` is a certificate
  // in PEM.
  Status Extend(const std::string& authority, const api::ImageConfig& defaults,
                api::CommandSpec& spec);

 private:
  Mutex mutex_;
  std::string written_for_ ABSL_GUARDED_BY(mutex_);  // What the files were last made of.
};

}  // namespace snapvm::guest
