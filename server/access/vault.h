// The daemon's secrets. The store has them only encrypted, under a key that is kept beside it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/core/caller.h"
#include "server/core/key_file.h"
#include "server/net/connection_policy.h"
#include "server/proxy/redactor.h"
#include "server/proxy/secret.h"
#include "server/records/database.h"
#include "snapvm/store/v1/secret.pb.h"

namespace snapvm::server {

inline constexpr KeyFile kSecretsKey{"secrets.key", "the key of the secrets"};

// Thread-safe.
class Vault {
 public:
  // Makes the key on first use.
  static StatusOr<std::unique_ptr<Vault>> Open(Database& db, const std::string& home);

  // For Open alone.
  Vault(Database& db, std::string key) : db_(db), key_(std::move(key)) {}

  StatusOr<v1::Secret> Set(const Caller& caller, const v1::SetSecretRequest& request);
  Status Remove(const Caller& caller, const std::string& name);

  // An agent sees only those that its ceiling names.
  StatusOr<v1::ListSecretsResponse> List(const Caller& caller,
                                         const v1::ListSecretsRequest& request) const;

  // SECRET_NOT_FOUND if there is none.
  StatusOr<std::shared_ptr<const Secret>> Find(const std::string& name) const;

  // Those that may be sent there. Quick.
  std::vector<std::shared_ptr<const Secret>> For(const Destination& destination) const;

  // For a request that goes there: those, and all others that are too long to guess. Quick.
  Redactor RedactorFor(const Destination& destination) const;

  // A key for something else that deserves the same care as the secrets.
  std::string DeriveKey(const std::string& purpose) const;

  // Secret.
  std::string key_file_text() const { return RandomKeyText(key_); }

 private:
  Status Commit(const Caller& caller, const std::string& name, std::shared_ptr<const Secret> secret,
                std::string_view verb);

  Database& db_;
  const std::string key_;
  Mutex changes_;  // Held across a commit.

  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<const Secret>> secrets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
