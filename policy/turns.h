// The rules that name the requests with which an agent begins a turn. Every failure is
// POLICY_INVALID.
#pragma once

#include <string_view>

#include "policy/rule.h"

namespace snapvm::policy {

// Under a policy with such rules, the daemon itself answers at this name: a program in the guest
// asks it for a MARK step.
inline constexpr std::string_view kMarkHost = "snapvm.internal";

// Reads "METHOD HOST[:PORTS]/PATH".
StatusOr<v1::NetworkRule> ParseTurnRule(std::string_view text);

// Checks the rules, and leaves each once, in the spelling in which it is kept.
Status NormaliseTurns(Rules<v1::NetworkRule>& rules);

}  // namespace snapvm::policy
