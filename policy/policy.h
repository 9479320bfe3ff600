// Whole policies: checking them, and adding one to another. docs/policy.md is their manual.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "base/time.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

inline constexpr int kMaxNetworkRules = 4096;

// `policy` in the one form in which it is kept, compared and judged by: each rule in its standard
// spelling and there once, rules in the order allow, ask, deny, and tools by name. POLICY_INVALID
// if it is malformed or past a limit.
StatusOr<v1::Policy> Normalised(v1::Policy policy);

// Normalised `policy` with the rules and tools of `more`. Each takes the place of those with the
// same subject or name. POLICY_INVALID if a remaining denial would override one of them entirely.
StatusOr<v1::Policy> WithAdded(v1::Policy policy, const v1::Policy& more);

// Null if the normalised `policy` does not declare it.
const v1::ToolGrant* FindTool(const v1::Policy& policy, std::string_view name);

Duration AskTimeout(const v1::Policy& policy);

// POLICY_INVALID unless a request may wait this long.
Status CheckAskTimeout(Duration timeout);

// POLICY_INVALID unless answers of this size can go on record.
Status CheckAnswerLimit(uint64_t bytes);

// "allow a.example, deny b.example, 2 command rules", or "no network".
std::string Summary(const v1::Policy& policy);

}  // namespace snapvm::policy
