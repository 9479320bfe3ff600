// The calls on a session's policy. snapvm/v1/policy_service.proto says what each does.
#pragma once

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "snapvm/v1/policy_service.pb.h"

namespace snapvm::server {

// Thread-safe.
class PolicyApi {
 public:
  PolicyApi(Database& db, Requests& requests, SessionRegistry& sessions)
      : db_(db), requests_(requests), sessions_(sessions) {}

  Status Get(const Caller& caller, const v1::GetPolicyRequest& in, v1::GetPolicyResponse& out);
  Status Set(const Caller& caller, const v1::SetPolicyRequest& in, v1::SetPolicyResponse& out);
  Status Suggest(const Caller& caller, const v1::SuggestPolicyRequest& in,
                 v1::SuggestPolicyResponse& out, const ClientCall& client);

 private:
  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
};

}  // namespace snapvm::server
