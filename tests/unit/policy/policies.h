// Policies for tests, from their TOML.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "policy/file.h"

namespace snapvm::policy {

inline v1::Policy PolicyOf(std::string_view toml) {
  const StatusOr<v1::Policy> policy = ParsePolicyFile(toml, "test");
  EXPECT_EQ(policy.status(), OkStatus());
  return policy.value_or(v1::Policy());
}

}  // namespace snapvm::policy
