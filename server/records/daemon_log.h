// The daemon's signing key, and its own signed record: of tokens, purges, pulls and the like.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "audit/entry.h"
#include "base/mutex.h"
#include "server/core/key_file.h"
#include "snapshot/catalog.h"

namespace snapvm::server {

inline constexpr KeyFile kSigningKey{"signing.key", "the signing key"};

// Thread-safe.
class DaemonLog {
 public:
  // Makes the key on first use.
  static StatusOr<std::unique_ptr<DaemonLog>> Open(snapshot::Catalog& catalog,
                                                   const std::string& home);

  // For Open alone.
  DaemonLog(snapshot::Catalog& catalog, std::string_view seed, const audit::Head& head)
      : catalog_(catalog), seed_(seed), signer_(seed), head_(head) {}

  const audit::Signer& signer() const { return signer_; }

  // Secret.
  std::string key_file_text() const { return RandomKeyText(seed_); }

  // Commits `transaction`, with `event` as the next entry. The event gets its sequence number, time
  // and head here.
  Status Commit(snapshot::Transaction transaction, v1::Event event);

 private:
  snapshot::Catalog& catalog_;
  const std::string seed_;
  const audit::Signer signer_;

  Mutex mutex_;  // Held across a commit.
  audit::Head head_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
