#include "policy/suggest.h"

#include <algorithm>

#include "policy/policy.h"
#include "policy/request_forms.h"
#include "policy/rulebook.h"
#include "policy/turns.h"

namespace snapvm::policy {
namespace {

// With names of the greatest length, a policy of more would be too large.
constexpr size_t kMaxDestinations = 1500;

// The same for paths.
constexpr size_t kMaxRequests = 256;

void KeepUsed(const Rules<std::string>& granted, const std::set<std::string>& used,
              Rules<std::string>& kept) {
  for (const std::string& name : granted) {
    if (used.contains(name)) *kept.Add() = name;
  }
}

void KeepDenials(const Rules<v1::NetworkRule>& from, Rules<v1::NetworkRule>& to) {
  for (const v1::NetworkRule& rule : from) {
    if (rule.action() == v1::ACTION_DENY) *to.Add() = rule;
  }
}

}  // namespace

void Suggester::Take(const v1::Event& event) {
  const v1::Connection& connection = event.connection();
  switch (event.kind()) {
    case v1::Event::STEP_STARTED:
      if (event.step().kind() != v1::Step::EXEC) break;
      if (event.step().tool().empty()) plain_steps_.insert(event.step().number());
      if (!event.step().tool().empty()) tools_.insert(event.step().tool());
      break;
    case v1::Event::CONNECTION_OPENED:
    case v1::Event::CONNECTION_CLOSED:
    case v1::Event::REQUEST_ENDED: {
      if (connection.inspected()) break;  // Its requests say what it needed.
      if (connection.host() == kMarkHost) break;
      secrets_.insert(connection.request().secrets().begin(), connection.request().secrets().end());
      const v1::Action action =
          connection.approval_id().empty() ? v1::ACTION_ALLOW : v1::ACTION_ASK;
      AddAttempt(granted_, connection, action);
      const std::optional<Range> address = Range::Parse(connection.address());
      if (address && GuardedBlockOf(*address) != nullptr &&
          address != Range::Parse(connection.host())) {
        Add(granted_, connection, {.host = connection.address(), .action = v1::ACTION_ALLOW});
      }
      break;
    }
    case v1::Event::NETWORK_REFUSED: {
      if (connection.refusal() != v1::Connection::NO_RULE) break;
      // A guest does not get a guarded address just by trying it.
      const std::optional<Range> address = Range::Parse(connection.host());
      const bool granted = include_refused_ && !(address && GuardedBlockOf(*address) != nullptr);
      AddAttempt(granted ? granted_ : refused_, connection, v1::ACTION_ALLOW);
      break;
    }
    default:
      break;
  }
}

void Suggester::AddAttempt(Grants& grants, const v1::Connection& connection, v1::Action action) {
  if (!connection.has_request()) {
    return Add(grants, connection, {.host = connection.host(), .action = action});
  }
  const v1::HttpRequest& request = connection.request();
  const std::string_view url = std::string_view(request.url()).substr(0, request.url().find('?'));
  v1::NetworkRule rule;
  rule.set_action(action);
  rule.set_host(connection.host());
  rule.add_methods(request.method());
  rule.set_path(ExactPattern(url.substr(std::min(url.find('/', url.find("//") + 2), url.size()))));
  // The guest chose the method too, so it must not be read as several.
  if (rule.path().empty() || !Normalise(rule).ok() || rule.methods_size() != 1 ||
      request.method() == kWriteMethods) {
    incomplete_ = true;
    return;
  }
  Add(grants, connection, {"", rule.host(), action, rule.methods(0), rule.path()});
}

void Suggester::Add(Grants& grants, const v1::Connection& connection, Grantee grantee) {
  // The guest chose the name, so it must not be read as a wildcard.
  const StatusOr<Host> parsed = ParseHost(grantee.host);
  if (!parsed.ok() || !parsed->is_single() || connection.port() > kMaxPort) return;
  RunningTools running(connection.tools().begin(), connection.tools().end());
  tools_.insert(running.begin(), running.end());
  const auto plain = [&](uint64_t step) { return plain_steps_.contains(step); };
  if (running.empty() || std::ranges::any_of(connection.steps(), plain)) running.insert("");
  for (const std::string& tool : running) {
    grantee.tool = tool;
    grantee.host = parsed->text;
    if (const auto found = grants.find(grantee);
        found != grants.end() && found->second.contains(connection.port())) {
      continue;
    }
    // Refusals, which cost a guest nothing, must leave room for what it really did.
    const bool refused = connection.refusal() == v1::Connection::NO_RULE;
    const size_t share = refused ? 2 : 1;
    if (count_ >= kMaxDestinations / share ||
        (!grantee.path.empty() && request_count_++ >= kMaxRequests / share)) {
      incomplete_ = true;
      return;
    }
    grants[grantee].insert(connection.port());
    ++count_;
  }
}

void Suggester::AddRules(const Grantee& grantee, std::set<uint32_t> ports,
                         Rules<v1::NetworkRule>& rules) {
  if (ports.erase(0) > 0) ports.insert({80, 443});
  const bool usual = ports == std::set<uint32_t>{80, 443};
  v1::NetworkRule* rule = nullptr;
  for (const uint32_t port : ports) {
    if (rule == nullptr || rule->ports_size() == kMaxPortRangesInRule) {
      rule = rules.Add();
      rule->set_action(grantee.action);
      rule->set_host(grantee.host);
      rule->set_path(grantee.path);
      if (!grantee.method.empty()) rule->add_methods(grantee.method);
    }
    if (!usual) rule->add_ports()->set_first(port);
  }
}

StatusOr<v1::SuggestPolicyResponse> Suggester::Finish(const v1::Policy& present) const {
  v1::Policy draft = present;
  draft.clear_network();
  draft.clear_tools();
  draft.clear_secrets();
  KeepUsed(present.secrets(), secrets_, *draft.mutable_secrets());
  KeepDenials(present.network(), *draft.mutable_network());
  std::map<std::string, Rules<v1::NetworkRule>*> networks{{"", draft.mutable_network()}};
  for (const std::string& name : tools_) {
    v1::ToolGrant& tool = *draft.add_tools();
    tool.set_name(name);
    tool.set_action(v1::ACTION_ALLOW);
    if (const v1::ToolGrant* declared = FindTool(present, name)) {
      tool.set_action(declared->action());
      KeepDenials(declared->network(), *tool.mutable_network());
      KeepUsed(declared->secrets(), secrets_, *tool.mutable_secrets());
    }
    networks[name] = tool.mutable_network();
  }
  for (const auto& [grantee, ports] : granted_)
    AddRules(grantee, ports, *networks.at(grantee.tool));

  v1::SuggestPolicyResponse response;
  ASSIGN_OR_RETURN(*response.mutable_policy(), Normalised(std::move(draft)));
  for (const auto& [grantee, ports] : refused_) {
    const auto later = granted_.find(grantee);
    std::set<uint32_t> lacking = ports;
    if (later != granted_.end()) {
      std::erase_if(lacking,
                    [&](uint32_t port) { return port == 0 || later->second.contains(port); });
    }
    Rules<v1::NetworkRule> rules;
    AddRules(grantee, lacking, rules);
    for (v1::NetworkRule& rule : rules) {
      if (!grantee.tool.empty()) rule.set_note("tool " + grantee.tool);
      response.mutable_refused()->Add(std::move(rule));
    }
  }
  response.set_incomplete(incomplete_);
  return response;
}

}  // namespace snapvm::policy
