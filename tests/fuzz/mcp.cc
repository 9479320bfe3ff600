// The list of tools that an MCP server gives.

#include "policy/mcp.h"

#include "policy/rule.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/policy_checks.h"

namespace snapvm::fuzz::mcp_target {
namespace {

bool Run(std::string_view input) {
  const StatusOr<policy::DerivedPolicy> derived = policy::PolicyFromMcp(input);
  if (RefusedPolicy(derived.status())) return false;
  CheckPolicy(derived->policy);
  for (const std::string& remark : derived->remarks) SNAPVM_CHECK(IsPrintable(remark));

  // A manifest opens nothing outside its tools, and nothing wide or private without an approver.
  SNAPVM_CHECK(derived->policy.network().empty());
  for (const v1::ToolGrant& tool : derived->policy.tools()) {
    for (const v1::NetworkRule& rule : tool.network()) {
      if (rule.action() != v1::ACTION_ALLOW) continue;
      const policy::Host host = policy::HostOf(rule);
      SNAPVM_CHECK(host.text != "*");
      SNAPVM_CHECK(!host.range ||
                   (host.is_single() && policy::GuardedBlockOf(*host.range) == nullptr));
    }
  }
  return true;
}

Inputs Seeds() {
  return {R"({"tools": [{"name": "fetch", "_meta": {
"snapvm/hosts": ["a.test:443", "*.b.test", "10.0.0.1", "[2001:db8::1]:22"],
"snapvm/capabilities": ["destructive", "any-host", "pypi"]}}]})",
          R"({"id": 1, "result": {"nextCursor": "2", "tools": [{"name": "a"}, {"name": "b",
"annotations": {"destructiveHint": true, "readOnlyHint": false, "openWorldHint": true}}]}})"};
}

const bool kRegistered = Register({"mcp", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::mcp_target
