#include "policy/policy.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/invalid.h"
#include "policy/request_forms.h"
#include "policy/rule.h"
#include "policy/rulebook.h"
#include "policy/turns.h"
#include "proto/times.h"

namespace snapvm::policy {
namespace {

constexpr int kMaxPortRanges = 8192;
constexpr int kMaxRequestRules = 1024;
constexpr int kMaxCallRules = 256;
constexpr int kMaxTools = 512;
// Each fork's record has a copy.
constexpr size_t kMaxPolicyBytes = 512 * kKiB;

Status CheckCount(std::string_view what, size_t count, size_t limit) {
  if (count <= limit) return OkStatus();
  return Invalid(Cat("the policy has ", count, " ", what, ", more than the limit of ", limit));
}

template <typename Rule>
Status NormaliseAll(Rules<Rule>& rules) {
  Rules<Rule> kept;
  std::set<std::string> seen;
  for (Rule& rule : rules) {
    RETURN_IF_ERROR(Normalise(rule));
    if (seen.insert(Describe(rule)).second) kept.Add(std::move(rule));
  }
  std::stable_sort(kept.pointer_begin(), kept.pointer_end(), [](const Rule* a, const Rule* b) {
    return Strictness(a->action()) < Strictness(b->action());
  });
  rules.Swap(&kept);
  return OkStatus();
}

Status NormaliseTools(Rules<v1::ToolGrant>& tools) {
  std::set<std::string> names;
  for (v1::ToolGrant& tool : tools) {
    RETURN_IF_ERROR(Normalise(tool));
    if (!names.insert(tool.name()).second) {
      return Invalid(Cat("the tool ", Quoted(tool.name()), " is declared twice"));
    }
    RETURN_IF_ERROR(Annotate(NormaliseAll(*tool.mutable_network()), Cat("tool ", tool.name())));
  }
  std::sort(tools.pointer_begin(), tools.pointer_end(),
            [](const v1::ToolGrant* a, const v1::ToolGrant* b) { return a->name() < b->name(); });
  return OkStatus();
}

Status CheckLimits(const v1::Policy& policy) {
  size_t rules = 0;
  size_t ports = 0;
  size_t on_requests = 0;
  const auto count = [&](const Rules<v1::NetworkRule>& network) {
    rules += network.size();
    for (const v1::NetworkRule& rule : network) ports += rule.ports_size();
    on_requests += std::count_if(network.begin(), network.end(), IsOnRequests);
  };
  count(policy.network());
  for (const v1::ToolGrant& tool : policy.tools()) count(tool.network());
  RETURN_IF_ERROR(CheckCount("network rules", rules, kMaxNetworkRules));
  RETURN_IF_ERROR(CheckCount("rules on requests", on_requests, kMaxRequestRules));
  RETURN_IF_ERROR(CheckCount("ports and ranges of ports", ports, kMaxPortRanges));
  RETURN_IF_ERROR(CheckCount("command rules", policy.commands_size(), kMaxCallRules));
  RETURN_IF_ERROR(CheckCount("write rules", policy.writes_size(), kMaxCallRules));
  RETURN_IF_ERROR(CheckCount("tools", policy.tools_size(), kMaxTools));
  return CheckCount("bytes", policy.ByteSizeLong(), kMaxPolicyBytes);
}

template <typename Item, typename KeyOf>
void Replace(Rules<Item>& items, const Rules<Item>& more, const KeyOf& key_of) {
  std::set<std::string> keys;
  for (const Item& item : more) keys.insert(key_of(item));
  const auto replaced = [&](const Item& item) { return keys.contains(key_of(item)); };
  items.erase(std::remove_if(items.begin(), items.end(), replaced), items.end());
  items.MergeFrom(more);
}

template <typename Rule>
Status ShadowedError(const Rule& rule, const Rule& denial) {
  return Invalid(Cat("'", Describe(rule), "' would do nothing, since '", Describe(denial),
                     "' wins; take that out with 'snapctl policy set'"));
}

template <typename Rule>
Status CheckNotShadowed(const Rules<Rule>& added, const Rules<Rule>& all) {
  for (const Rule& rule : added) {
    if (rule.action() == v1::ACTION_DENY) continue;
    for (const Rule& other : all) {
      if (other.action() == v1::ACTION_DENY && Covers(other, rule))
        return ShadowedError(rule, other);
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::Policy> Normalised(v1::Policy policy) {
  if (!v1::Policy::GetReflection()->GetUnknownFields(policy).empty()) {
    return Invalid("the policy has a field that this release does not know; upgrade the daemon");
  }
  RETURN_IF_ERROR(NormaliseAll(*policy.mutable_network()));
  RETURN_IF_ERROR(NormaliseAll(*policy.mutable_commands()));
  RETURN_IF_ERROR(NormaliseAll(*policy.mutable_writes()));
  RETURN_IF_ERROR(NormaliseTools(*policy.mutable_tools()));
  RETURN_IF_ERROR(NormaliseSecrets(*policy.mutable_secrets()));
  RETURN_IF_ERROR(NormaliseSecrets(*policy.mutable_exclusive_secrets()));
  RETURN_IF_ERROR(NormaliseTurns(*policy.mutable_turns()));
  RETURN_IF_ERROR(CheckAnswerLimit(policy.record_answers_bytes()));
  if (policy.has_ask_timeout()) {
    const Duration timeout = AskTimeout(policy);
    RETURN_IF_ERROR(CheckAskTimeout(timeout));
    *policy.mutable_ask_timeout() = ToProto(std::chrono::round<std::chrono::seconds>(timeout));
  }
  RETURN_IF_ERROR(CheckLimits(policy));
  return policy;
}

StatusOr<v1::Policy> WithAdded(v1::Policy policy, const v1::Policy& more) {
  ASSIGN_OR_RETURN(const v1::Policy added, Normalised(more));
  const auto subject = [](const auto& rule) { return Subject(rule); };
  Replace(*policy.mutable_network(), added.network(), subject);
  // A preset's denials have other ports than its grants, and each must still undo the other.
  Replace(*policy.mutable_network(), added.network(), [](const v1::NetworkRule& rule) {
    return rule.note().starts_with('@') ? Cat(rule.host(), " ", rule.note()) : Subject(rule);
  });
  Replace(*policy.mutable_commands(), added.commands(), subject);
  Replace(*policy.mutable_writes(), added.writes(), subject);
  Replace(*policy.mutable_tools(), added.tools(),
          [](const v1::ToolGrant& tool) { return tool.name(); });
  if (added.has_ask_timeout()) *policy.mutable_ask_timeout() = added.ask_timeout();
  policy.mutable_secrets()->MergeFrom(added.secrets());
  policy.mutable_exclusive_secrets()->MergeFrom(added.exclusive_secrets());
  policy.mutable_turns()->MergeFrom(added.turns());
  if (added.record_answers_bytes() > 0)
    policy.set_record_answers_bytes(added.record_answers_bytes());
  ASSIGN_OR_RETURN(v1::Policy whole, Normalised(std::move(policy)));

  const NetworkRules network(whole.network());
  for (const v1::NetworkRule& rule : added.network()) {
    if (rule.action() == v1::ACTION_DENY) continue;
    if (const v1::NetworkRule* denial = network.DenialOf(rule)) return ShadowedError(rule, *denial);
  }
  RETURN_IF_ERROR(CheckNotShadowed(added.commands(), whole.commands()));
  RETURN_IF_ERROR(CheckNotShadowed(added.writes(), whole.writes()));
  return whole;
}

const v1::ToolGrant* FindTool(const v1::Policy& policy, std::string_view name) {
  const auto found = std::partition_point(policy.tools().begin(), policy.tools().end(),
                                          [&](const auto& tool) { return tool.name() < name; });
  return found != policy.tools().end() && found->name() == name ? &*found : nullptr;
}

Duration AskTimeout(const v1::Policy& policy) {
  return policy.has_ask_timeout() ? FromProto(policy.ask_timeout()) : std::chrono::minutes(2);
}

Status CheckAskTimeout(Duration timeout) {
  if (timeout >= std::chrono::seconds(1) && timeout <= std::chrono::hours(1)) return OkStatus();
  return Invalid("ask_timeout must be from 1s to 1h");
}

Status CheckAnswerLimit(uint64_t bytes) {
  return bytes <= kGiB ? OkStatus() : Invalid("record_answers must be at most 1G");
}

std::string Summary(const v1::Policy& policy) {
  constexpr int kShown = 3;
  std::vector<std::string> parts;
  const auto count = [&](int number, std::string_view what) {
    if (number > 0) parts.push_back(Cat(number, " ", what, number == 1 ? "" : "s"));
  };
  for (int i = 0; i < std::min(kShown, policy.network_size()); ++i) {
    parts.push_back(Describe(policy.network(i)));
  }
  count(policy.network_size() - kShown, "more network rule");
  count(policy.commands_size(), "command rule");
  count(policy.writes_size(), "write rule");
  count(policy.tools_size(), "tool");
  count(policy.secrets_size(), "secret");
  count(policy.turns_size(), "turn rule");
  if (policy.record_answers_bytes() > 0) parts.emplace_back("answers on record");
  return parts.empty() ? "no network" : absl::StrJoin(parts, ", ");
}

}  // namespace snapvm::policy
