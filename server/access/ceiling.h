// How wide a policy a caller may give a session.
#pragma once

#include <string>

#include "server/access/tokens.h"
#include "server/access/vault.h"
#include "server/core/caller.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::server {

// Thread-safe.
class PolicyCeilings {
 public:
  PolicyCeilings(const Tokens& tokens, const Vault& vault) : tokens_(tokens), vault_(vault) {}

  // `wanted` as it is kept for a session of `owner`: normalised and, if that is an agent, with its
  // ceiling's restrictions. POLICY_TOO_WIDE if it is past that ceiling, whoever the caller is, or
  // if a caller who is no admin would widen `present`. That is the policy of the session or of its
  // parent, and null for a session that is made from an image.
  StatusOr<v1::Policy> Permit(const Caller& caller, const std::string& owner,
                              const v1::Policy& wanted, const v1::Policy* present) const;

 private:
  const Tokens& tokens_;
  const Vault& vault_;
};

}  // namespace snapvm::server
