// Makes OpenSSL 3 take its random numbers from provider.cc. It does so by a variable and by files
// in memory, so that the image's own openssl.cnf can be edited and upgraded as ever, and no diff or
// committed image has a trace of it. See docs/sessions.md.
#pragma once

#include <string>

#include "base/mutex.h"
#include "vmm/guest/call.h"

namespace snapvm::guest {

// Thread-safe.
class OpenSslConfig {
 public:
  // Brings the files up to date with the system's configuration. Returns `defaults`, with
  // OPENSSL_CONF if they lack it and it can do no harm.
  api::ImageConfig Extend(api::ImageConfig defaults);

 private:
  // Returns whether the generator is in use.
  StatusOr<bool> Refresh(const std::string& system_path);

  Mutex mutex_;
  std::string written_for_ ABSL_GUARDED_BY(mutex_);  // The stamp of the system's configuration.
  bool in_use_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::guest
