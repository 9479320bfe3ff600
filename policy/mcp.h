// Deriving a policy from what the tools of an MCP server declare. See docs/policy.md.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

struct DerivedPolicy {
  // Normalised. It has a grant for each tool, and no network outside them.
  v1::Policy policy;
  // Printable lines on what was not granted as the manifest may have meant it.
  std::vector<std::string> remarks;
};

// `manifest` is the JSON result of `tools/list`, with or without its JSON-RPC envelope.
// POLICY_INVALID, naming the tool, if a declaration is malformed.
StatusOr<DerivedPolicy> PolicyFromMcp(std::string_view manifest);

}  // namespace snapvm::policy
