// E2B's network settings, as the rules of a policy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/gateway/json.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm::gateway {

// What stands for E2B's open network: the token's ceiling, which for an admin is no network.
v1::Policy DefaultPolicy(const v1::Token& token);

// Where a sandbox may connect to, in E2B's terms: everywhere, less `deny`, plus `allow`.
struct Egress {
  std::optional<bool> internet;
  std::vector<std::string> allow;
  std::vector<std::string> deny;

  // Reads the members of a sandbox's `network`, or of an update to it. Refuses those that we cannot
  // enforce, known or not, since to ignore one could let more through than was asked for.
  static StatusOr<Egress> Read(const Json& network);

  // As E2B reports it. Read takes that too.
  Json ToJson() const;

  // `policy`, with network rules that say this within the token's ceiling. POLICY_TOO_WIDE if
  // `allow` names a host beyond that.
  StatusOr<v1::Policy> ApplyTo(v1::Policy policy, const v1::Token& token) const;
};

}  // namespace snapvm::gateway
