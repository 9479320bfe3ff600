#include "clients/gateway/e2b/network.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "clients/gateway/errors.h"
#include "policy/rule.h"
#include "proto/errors.h"

namespace snapvm::gateway {
namespace {

using policy::Host;

constexpr char kAllTraffic[] = "0.0.0.0/0";
constexpr size_t kMaxEgressEntries = 1024;
constexpr std::string_view kKnownMembers[] = {"allowOut", "denyOut", "allow_internet_access",
                                              "allowPublicTraffic"};

// Leaves out kAllTraffic, and says whether that was there.
StatusOr<std::vector<Host>> ParseHosts(const char* member, const std::vector<std::string>& entries,
                                       bool& has_all) {
  std::vector<Host> hosts;
  for (const std::string& entry : entries) {
    StatusOr<Host> host = policy::ParseHost(entry);
    RETURN_IF_ERROR(Annotate(host.status(), member));
    if (host->text == kAllTraffic) {
      has_all = true;
    } else {
      hosts.push_back(*std::move(host));
    }
  }
  return hosts;
}

// E2B's rules on addresses hold for every port, and those on names for HTTP and TLS.
StatusOr<v1::NetworkRule> RuleOn(v1::Action action, const Host& host) {
  v1::NetworkRule rule;
  rule.set_action(action);
  rule.set_host(host.text);
  if (host.range && action == v1::ACTION_ALLOW) RETURN_IF_ERROR(policy::AddPorts("*", rule));
  return rule;
}

// What the ceiling grants, as far as that is about `host`.
StatusOr<std::vector<v1::NetworkRule>> GrantsFor(const Host& host, const v1::Token& token) {
  if (token.role() == v1::ROLE_ADMIN) {
    ASSIGN_OR_RETURN(const v1::NetworkRule rule, RuleOn(v1::ACTION_ALLOW, host));
    return std::vector{rule};
  }
  std::vector<v1::NetworkRule> grants;
  // Where two rules come to say the same, the one that was the more specific holds.
  std::map<std::string, std::pair<Host, v1::NetworkRule>> narrowed;
  bool denied = false;
  for (v1::NetworkRule rule : token.ceiling().network()) {
    const Host own = policy::HostOf(rule);
    if (rule.action() == v1::ACTION_DENY) {
      denied |= own.Contains(host) && rule.ports().empty() && rule.path().empty();
    } else if (own.Contains(host)) {
      rule.set_host(host.text);
      const auto [entry, is_new] = narrowed.try_emplace(policy::Subject(rule), own, rule);
      if (!is_new && entry->second.first.Contains(own)) entry->second = {own, rule};
    } else if (host.Contains(own)) {
      grants.push_back(std::move(rule));
    }
  }
  if (narrowed.empty() || denied) {
    return Error(
        v1::POLICY_TOO_WIDE,
        Cat("allowOut names ", Quoted(host.text), ", which is beyond the ceiling of token ",
            Quoted(token.name()), "; an admin can make one with --allow for it"));
  }
  for (auto& [subject, entry] : narrowed) grants.push_back(std::move(entry.second));
  return grants;
}

}  // namespace

v1::Policy DefaultPolicy(const v1::Token& token) {
  v1::Policy policy = token.ceiling();
  policy.clear_tools();
  return policy;
}

StatusOr<Egress> Egress::Read(const Json& network) {
  if (network.is_null()) return Egress();
  const JsonFields fields(network);
  Egress egress{fields.Bool("allow_internet_access"), fields.Strings("allowOut"),
                fields.Strings("denyOut")};
  RETURN_IF_ERROR(Annotate(fields.status(), "network"));
  for (const auto& [name, value] : network.items()) {
    if (std::ranges::count(kKnownMembers, name) == 0 && fields.IsSet(name.c_str())) {
      return NotImplemented(Cat("network.", Printable(name, 64)));
    }
  }
  if (egress.allow.size() + egress.deny.size() > kMaxEgressEntries) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("allowOut and denyOut are past the limit of ", kMaxEgressEntries, " entries"));
  }
  return egress;
}

Json Egress::ToJson() const {
  Json network = Json::object();
  if (internet) network["allow_internet_access"] = *internet;
  if (!allow.empty()) network["allowOut"] = allow;
  if (!deny.empty()) network["denyOut"] = deny;
  return network;
}

StatusOr<v1::Policy> Egress::ApplyTo(v1::Policy policy, const v1::Token& token) const {
  bool allows_all = false;
  bool denies_all = internet == false;
  ASSIGN_OR_RETURN(const std::vector<Host> allowed, ParseHosts("allowOut", allow, allows_all));
  ASSIGN_OR_RETURN(const std::vector<Host> denied, ParseHosts("denyOut", deny, denies_all));
  const bool open = allows_all || !denies_all;

  // The daemon adds the ceiling's denials.
  policy.clear_network();
  if (open) *policy.mutable_network() = token.ceiling().network();
  for (const Host& host : allowed) {
    ASSIGN_OR_RETURN(const std::vector<v1::NetworkRule> grants, GrantsFor(host, token));
    if (open && token.role() != v1::ROLE_ADMIN) continue;
    policy.mutable_network()->Add(grants.begin(), grants.end());
  }
  if (allows_all || denies_all) return policy;

  // In E2B an allowance wins, and here a denial does.
  for (const Host& host : denied) {
    if (std::ranges::any_of(allowed, [&](const Host& each) { return each.Contains(host); }))
      continue;
    for (const Host& exception : allowed) {
      if (!host.Contains(exception)) continue;
      return NotImplemented(Cat("an exception, ", Quoted(exception.text), ", to a denyOut of ",
                                Quoted(host.text), " and not of all traffic"));
    }
    ASSIGN_OR_RETURN(*policy.add_network(), RuleOn(v1::ACTION_DENY, host));
  }
  return policy;
}

}  // namespace snapvm::gateway
