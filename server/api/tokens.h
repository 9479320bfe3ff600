// The calls that show tokens with what they use. Tokens has those that change them.
#pragma once

#include "server/access/quotas.h"
#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/records/database.h"

namespace snapvm::server {

// Thread-safe.
class TokenApi {
 public:
  TokenApi(Database& db, Quotas& quotas, StoredBytes& stored_bytes)
      : db_(db), quotas_(quotas), stored_bytes_(stored_bytes) {}

  Status List(const Caller& caller, const v1::ListTokensRequest& in, v1::ListTokensResponse& out);
  Status GetCaller(const Caller& caller, const v1::GetCallerRequest& in, v1::Token& out);

 private:
  StatusOr<v1::Token> WithUsage(v1::Token token, Deadline deadline) const;

  Database& db_;
  Quotas& quotas_;
  StoredBytes& stored_bytes_;
};

}  // namespace snapvm::server
