// Tokens that may do a part of what their maker may, in one session.
//
// A secret carries its own claims, with a tag over them and the hash of the maker's secret. So
// making one stores nothing, and rotating the maker ends it. The tag's key comes from the vault's.
// Only what a secret cannot carry is stored: see scope_ledger.h.
#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "server/access/scope_ledger.h"
#include "server/access/scoped_secret.h"
#include "server/access/signers.h"
#include "server/access/tokens.h"
#include "server/access/vault.h"
#include "server/core/caller.h"
#include "server/core/lease.h"

namespace snapvm::server {

// Thread-safe. It must outlive its leases.
class ScopedTokens {
 public:
  ScopedTokens(Database& db, Tokens& tokens, const Vault& vault);

  // Once the operator's secret is set, and before the first call: reads the signers. While the
  // result is held, calls are cancelled as their tokens expire, and what has lapsed is forgotten.
  Lease Start();

  // The caller may use `session`, which is live.
  StatusOr<v1::IssuedToken> Create(const Caller& caller, const v1::Session& session,
                                   const v1::CreateScopedTokenRequest& request);

  // As those of Tokens, for a secret of any kind. Whether a scope's session is live is for the call
  // to find.
  StatusOr<v1::Token> Find(std::string_view secret);
  StatusOr<Tokens::Bearer> Authenticate(std::string_view secret, std::function<void()> cancel);

 private:
  struct Verified {
    v1::Token token;
    std::string maker_hash;
    // What a call lasts by. For a signature it is its signer's, so that a transfer may finish.
    std::string lasting_secret;
  };

  // A call whose token will expire.
  struct ExpiringCall {
    std::string secret;
    v1::Token token;  // Its `expire_time` is when to look again.
    std::function<void()> cancel;
  };

  std::string TagOf(std::string_view purpose, const std::string& claims,
                    const std::string& maker_hash) const;
  std::string Seal(const v1::Token& claims, const std::string& maker_hash) const;

  StatusOr<Verified> Verify(std::string_view secret);
  StatusOr<Verified> Verify(const SealedSecret& secret, std::string_view purpose) const;
  StatusOr<Verified> Verify(const PublicSecret& secret) const;
  StatusOr<Verified> Verify(v1::FileSignature signature);

  Status LoadSigners();
  void CancelExpiredCalls();
  void ForgetLapsed();

  Database& db_;
  Tokens& tokens_;
  const std::string key_;
  ScopeLedger ledger_;
  Signers signers_;

  Mutex mutex_;
  std::list<ExpiringCall> calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
