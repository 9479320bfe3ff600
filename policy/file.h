// Policies as TOML files.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/status.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

inline constexpr size_t kMaxFileBytes = size_t{4} << 20;

// The normalised policy that `text` spells. Otherwise POLICY_INVALID, with a message that begins
// with `file_name` and gives the line of each of the first few errors.
StatusOr<v1::Policy> ParsePolicyFile(std::string_view text, std::string_view file_name);

// A file from which ParsePolicyFile reads the normalised `policy` back.
std::string FormatPolicyFile(const v1::Policy& policy);

}  // namespace snapvm::policy
