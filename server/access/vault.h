// The daemon's secrets. The store has them only encrypted, under a key that is kept beside it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/core/context.h"
#include "server/core/key_file.h"
#include "server/net/connection_policy.h"
#include "server/proxy/redactor.h"
#include "snapvm/store/v1/secret.pb.h"

namespace snapvm::server {

inline constexpr snapshot::Table<records::Secret> kSecrets{"secret/"};  // name
inline constexpr KeyFile kSecretsKey{"secrets.key", "the key of the secrets"};

// Thread-safe.
class Vault {
 public:
  // Makes the key on first use.
  static StatusOr<std::shared_ptr<Vault>> Open(Context& context, const std::string& home);

  // For Open alone.
  Vault(Context& context, std::string key) : context_(context), key_(std::move(key)) {}

  StatusOr<v1::Secret> Set(const Caller& caller, const v1::SetSecretRequest& request);
  Status Remove(const Caller& caller, const std::string& name);

  // SECRET_NOT_FOUND if there is none.
  StatusOr<std::shared_ptr<const Secret>> Find(const std::string& name) const;

  // Those that may be sent there. Quick.
  std::vector<std::shared_ptr<const Secret>> For(const Destination& destination) const;

  // For a request that goes there: those, and all others that are too long to guess. Quick.
  Redactor RedactorFor(const Destination& destination) const;

  // Secret.
  std::string key_file_text() const { return RandomKeyText(key_); }

 private:
  Status Commit(const Caller& caller, const std::string& name, std::shared_ptr<const Secret> secret,
                std::string_view verb);

  Context& context_;
  const std::string key_;
  std::mutex changes_;  // Held across a commit.

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Secret>> secrets_;
};

}  // namespace snapvm::server
