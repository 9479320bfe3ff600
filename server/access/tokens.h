// The tokens on record, and the calls that each has in progress.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/records/database.h"
#include "snapshot/catalog.h"
#include "snapvm/store/v1/access.pb.h"

namespace snapvm::server {

// Whether this is the name of an admin that every daemon has, and that no token can take.
bool IsBuiltInCaller(std::string_view name);

// TOKEN_INVALID if it has been revoked or has expired.
Status CheckInForce(const v1::Token& token);

// Thread-safe. It must outlive its leases.
class Tokens {
 public:
  // A token that is in force, for as long as a call lasts.
  struct Bearer {
    v1::Token token;
    std::string secret_hash;  // As in Caller.
    Lease call;
  };

  // `max_store_bytes` is the operator's limit on the store, or 0.
  Tokens(Database& db, uint64_t max_store_bytes) : db_(db), max_store_bytes_(max_store_bytes) {}

  // Whoever can open the Unix socket.
  static v1::Token Local();

  // Lets `secret` in as the admin "operator", until the daemon stops. Before the first call only.
  void SetOperatorSecret(std::string_view secret);

  // TOKEN_INVALID unless `secret` is in force.
  StatusOr<v1::Token> Find(std::string_view secret) const;

  // The same, for a call on this thread. `cancel` is run if another thread revokes or rotates the
  // token while `call` is held.
  StatusOr<Bearer> Authenticate(std::string_view secret, std::function<void()> cancel);

  // Runs `cancel` if another thread revokes or rotates that secret while the result is held.
  Lease ListCall(const std::string& secret_hash, std::function<void()> cancel);

  // The caller of this name, in force or not. Those that are built in count.
  StatusOr<std::optional<store::v1::Token>> FindByName(const std::string& name) const;

  // The agent's token of this name, in force or not.
  StatusOr<std::optional<v1::Token>> FindAgent(const std::string& name) const;

  // As Caller::tenant, for the owner of a session.
  std::string TenantOf(const std::string& owner) const;

  // Whether anybody could get in with a token.
  StatusOr<bool> AnyInForce() const;

  StatusOr<v1::IssuedToken> Create(const Caller& caller, const v1::CreateTokenRequest& request);
  StatusOr<v1::Token> Update(const Caller& caller, const v1::UpdateTokenRequest& request);
  StatusOr<v1::IssuedToken> Rotate(const Caller& caller, const v1::RotateTokenRequest& request);
  StatusOr<v1::Token> Revoke(const Caller& caller, const std::string& name);

  // The quota of stored bytes for a token that is made now.
  uint64_t DefaultStoredBytes() const;

  // For an agent's token from a release that had no such quota. Any other keeps its own.
  Status GiveStoredBytesQuota(const std::string& name, uint64_t bytes);

 private:
  StatusOr<store::v1::Token> Load(const std::string& name) const;
  StatusOr<v1::IssuedToken> Issue(const Caller& caller, store::v1::Token record, const char* verb);
  Status Commit(const Caller& caller, const store::v1::Token& record, std::string_view verb,
                snapshot::Transaction transaction);
  void CancelCalls(const std::string& secret_hash);

  Database& db_;
  const uint64_t max_store_bytes_;
  std::string operator_hash_;
  Mutex changes_;  // Held to change a record.

  Mutex mutex_;
  std::multimap<std::string, std::function<void()>> calls_
      ABSL_GUARDED_BY(mutex_);  // By the hash of their secret.
};

}  // namespace snapvm::server
