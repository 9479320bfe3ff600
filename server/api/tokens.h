// The calls about tokens that need more than Tokens has: what they use, or their session.
#pragma once

#include "server/access/quotas.h"
#include "server/access/scoped_tokens.h"
#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class TokenApi {
 public:
  TokenApi(Database& db, Quotas& quotas, StoredBytes& stored_bytes, SessionRegistry& sessions,
           ScopedTokens& scoped)
      : db_(db),
        quotas_(quotas),
        stored_bytes_(stored_bytes),
        sessions_(sessions),
        scoped_(scoped) {}

  Status List(const Caller& caller, const v1::ListTokensRequest& in, v1::ListTokensResponse& out);
  Status GetCaller(const Caller& caller, const v1::GetCallerRequest& in, v1::Token& out);
  Status CreateScoped(const Caller& caller, const v1::CreateScopedTokenRequest& in,
                      v1::IssuedToken& out);

 private:
  StatusOr<v1::Token> WithUsage(v1::Token token, Deadline deadline) const;

  Database& db_;
  Quotas& quotas_;
  StoredBytes& stored_bytes_;
  SessionRegistry& sessions_;
  ScopedTokens& scoped_;
};

}  // namespace snapvm::server
