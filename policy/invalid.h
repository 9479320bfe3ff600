// The error for a policy, or a file, that cannot be used.
#pragma once

#include <string_view>

#include "base/status.h"
#include "proto/errors.h"

namespace snapvm::policy {

inline Status Invalid(std::string_view message) { return Error(v1::POLICY_INVALID, message); }

}  // namespace snapvm::policy
