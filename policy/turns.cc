#include "policy/turns.h"

#include <set>
#include <string>

#include "base/text.h"
#include "policy/invalid.h"
#include "policy/request_forms.h"

namespace snapvm::policy {
namespace {

constexpr int kMaxTurnRules = 16;

Status NotATurnRule(std::string_view text) {
  return Invalid(Cat(Quoted(text), " does not name a turn's request; write one method, a host and ",
                     "a path, as in 'POST api.anthropic.com/v1/messages'"));
}

Status NormaliseTurn(v1::NetworkRule& rule) {
  if (rule.action() != v1::ACTION_UNSPECIFIED) return Invalid("a turn rule takes no action");
  rule.set_action(v1::ACTION_ALLOW);
  RETURN_IF_ERROR(Normalise(rule));
  rule.clear_action();
  if (rule.methods_size() != 1 || rule.methods(0) == kWriteMethods) {
    return NotATurnRule(Subject(rule));
  }
  if (rule.methods(0) == kWebSocket) {
    return Invalid("turns cannot be seen inside a WebSocket; have the agent use HTTP requests");
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::NetworkRule> ParseTurnRule(std::string_view text) {
  const std::string line = SingleSpaced(text);
  if (!IsRequestForm(line)) return NotATurnRule(text);
  ASSIGN_OR_RETURN(std::vector<v1::NetworkRule> rules, ParseRequestRules(v1::ACTION_ALLOW, line));
  if (rules.size() != 1) return NotATurnRule(text);
  rules[0].clear_action();
  RETURN_IF_ERROR(NormaliseTurn(rules[0]));
  return rules[0];
}

Status NormaliseTurns(Rules<v1::NetworkRule>& rules) {
  Rules<v1::NetworkRule> kept;
  std::set<std::string> seen;
  for (v1::NetworkRule& rule : rules) {
    RETURN_IF_ERROR(NormaliseTurn(rule));
    if (seen.insert(Subject(rule)).second) kept.Add(std::move(rule));
  }
  if (kept.size() > kMaxTurnRules) {
    return Invalid(
        Cat("the policy has ", kept.size(), " turn rules, more than the limit of ", kMaxTurnRules));
  }
  rules.Swap(&kept);
  return OkStatus();
}

}  // namespace snapvm::policy
