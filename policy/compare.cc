#include "policy/compare.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "policy/policy.h"
#include "policy/rulebook.h"
#include "proto/errors.h"

namespace snapvm::policy {
namespace {

// Hosts and ranges of ports weighed in one comparison: about a second's work.
constexpr size_t kMaxEffort = 2'000'000;
// So many rules on requests can be tried for the cost of one of those.
constexpr size_t kRulesForOneEffort = 16;

Status Wider(std::string_view how) { return Error(v1::POLICY_TOO_WIDE, Cat("it would ", how)); }

// For an `action` that is laxer than the `limit`.
Status Wider(v1::Action action, std::string_view subject, v1::Action limit) {
  if (action == v1::ACTION_ASK) return Wider(Cat("ask about ", subject));
  return Wider(Cat("allow ", subject, limit == v1::ACTION_ASK ? " without asking" : ""));
}

Status CheckSecrets(const Rules<std::string>& inner, const Rules<std::string>& outer,
                    std::string_view whose) {
  for (const std::string& name : inner) {
    if (std::count(outer.begin(), outer.end(), name) == 0) {
      return Wider(Cat("grant the secret ", name, whose));
    }
  }
  return OkStatus();
}

// The ports at which one of the rules on requests begins or ceases to hold.
void AddEdges(const NetworkRules& rules, std::set<uint32_t>& edges) {
  for (const RequestRule& rule : rules.requests()) {
    for (const auto [first, last] : rule.ports()) edges.insert({first, last + 1});
  }
}

// What one side of a comparison says about one host and port.
struct HostDecision {
  const NetworkRules& all;
  const v1::NetworkRule* plain;
  RequestRules requests;
};

class Comparison {
 public:
  Comparison(const v1::Policy& inner, const v1::Policy& outer) : inner_(inner), outer_(outer) {}

  Status Check(bool may_add_tools) {
    RETURN_IF_ERROR(CheckNetwork(*inner_.NetworkOf(""), *outer_.NetworkOf(""), ""));
    RETURN_IF_ERROR(CheckSecrets(inner_.policy().secrets(), outer_.policy().secrets(), ""));
    if (const uint64_t bytes = inner_.policy().record_answers_bytes();
        bytes > outer_.policy().record_answers_bytes()) {
      return Wider(Cat("put answers of ", FormatSize(bytes), " on record"));
    }
    RETURN_IF_ERROR(CheckTurnsAndExclusiveSecrets());
    for (const v1::ToolGrant& tool : inner_.policy().tools()) {
      RETURN_IF_ERROR(CheckTool(tool, may_add_tools));
    }
    RETURN_IF_ERROR(CheckCommands());
    return CheckWrites();
  }

 private:
  // A policy that reaches no host loses nothing with these.
  Status CheckTurnsAndExclusiveSecrets() const {
    const v1::Policy& ours = inner_.policy();
    const auto has_rules = [](const v1::ToolGrant& tool) { return !tool.network().empty(); };
    if (ours.network().empty() && std::ranges::none_of(ours.tools(), has_rules)) return OkStatus();
    for (const std::string& name : outer_.policy().exclusive_secrets()) {
      if (std::ranges::count(ours.exclusive_secrets(), name) == 0) {
        return Wider(Cat("let other credentials go to the hosts of the secret ", name));
      }
    }
    for (const v1::NetworkRule& limit : outer_.policy().turns()) {
      const auto same = [&](const v1::NetworkRule& rule) {
        return Subject(rule) == Subject(limit);
      };
      if (std::ranges::none_of(ours.turns(), same)) {
        return Wider(Cat("drop the turn rule '", Subject(limit), "'"));
      }
    }
    return OkStatus();
  }

  // Hosts nest or lie apart, so those that the rules of either side spell stand for all others.
  Status CheckNetwork(const NetworkRules& inner, const NetworkRules& outer,
                      std::string_view whose) {
    std::set<uint32_t> request_edges;
    AddEdges(inner, request_edges);
    AddEdges(outer, request_edges);
    const size_t request_rules = inner.requests().size() + outer.requests().size();
    for (const NetworkRules* side : {&inner, &outer}) {
      for (const Host& host : side->Hosts()) {
        RETURN_IF_ERROR(Spend(1 + host.text.size() / 8));
        const NetworkRules::ByPort ours = inner.Decide(host, &effort_);
        const NetworkRules::ByPort theirs = outer.Decide(host, &effort_);
        std::set<uint32_t> ports = request_edges;
        for (const NetworkRules::ByPort* edges : {&ours, &theirs}) {
          for (const auto& [port, unused] : *edges) ports.insert(port);
        }
        for (const uint32_t port : ports) {
          RETURN_IF_ERROR(Spend((request_rules + kRulesForOneEffort - 1) / kRulesForOneEffort));
          RETURN_IF_ERROR(CheckPlace({inner, RuleAt(ours, port), inner.RequestsOn(host, port)},
                                     {outer, RuleAt(theirs, port), outer.RequestsOn(host, port)},
                                     host, port, whose));
        }
      }
    }
    return OkStatus();
  }

  Status CheckPlace(const HostDecision& ours, const HostDecision& theirs, const Host& host,
                    uint32_t port, std::string_view whose) {
    const auto place = [&] { return HostAndPort(host.text, port); };
    if (!ours.requests.empty()) return CheckRequests(ours, theirs, place(), whose);
    const v1::Action action = ActionOf(ours.plain);
    const v1::Action limit = ActionOf(theirs.plain);
    if (action != v1::ACTION_DENY && !theirs.requests.empty()) {
      return Wider(Cat(ActionWord(action), " ", place(), whose, " without the rule '",
                       Describe(theirs.requests[0]->rule()), "'"));
    }
    if (Strictness(action) < Strictness(limit)) return Wider(action, Cat(place(), whose), limit);
    if (!host.range) return OkStatus();
    if (action != v1::ACTION_DENY && theirs.all.RequestRuleOnPort(port) != nullptr &&
        ours.all.RequestRuleOnPort(port) == nullptr) {
      return Wider(Cat("open the bare address ", place(), whose, ", past the rules on requests"));
    }
    // Any name may lead to a denied address.
    if (ours.all.grants_names() && ours.plain == nullptr && theirs.plain != nullptr &&
        limit == v1::ACTION_DENY) {
      return Wider(Cat("drop the rule '", Describe(*theirs.plain), "'", whose));
    }
    return OkStatus();
  }

  Status CheckRequests(const HostDecision& ours, const HostDecision& theirs,
                       const std::string& place, std::string_view whose) {
    RequestRules both = ours.requests;
    both.insert(both.end(), theirs.requests.begin(), theirs.requests.end());
    return ForEachExample(both, [&](const Request& request) {
      const v1::Action action = ActionOf(DecideRequest(ours.requests, ours.plain, request));
      const v1::Action limit = ActionOf(DecideRequest(theirs.requests, theirs.plain, request));
      if (Strictness(action) >= Strictness(limit)) {
        return Spend(1 + both.size() / kRulesForOneEffort);
      }
      const Target& target = request.target;
      return Wider(action, Cat(request.method, " ", place, target.path, target.query, whose),
                   limit);
    });
  }

  Status Spend(size_t effort) {
    effort_ += effort;
    return effort_ <= kMaxEffort ? OkStatus() : Wider("take too long to compare; use fewer rules");
  }

  Status CheckTool(const v1::ToolGrant& tool, bool may_add) {
    if (tool.action() == v1::ACTION_DENY) return OkStatus();
    const v1::ToolGrant* declared = FindTool(outer_.policy(), tool.name());
    const v1::Action undeclared = may_add ? v1::ACTION_ALLOW : v1::ACTION_DENY;
    const v1::Action limit = declared != nullptr ? declared->action() : undeclared;
    if (Strictness(tool.action()) < Strictness(limit)) {
      return Wider(tool.action(), Cat("the tool ", tool.name()), limit);
    }
    const std::string whose = Cat(" for the tool ", tool.name());
    RETURN_IF_ERROR(
        CheckSecrets(tool.secrets(),
                     declared != nullptr ? declared->secrets() : outer_.policy().secrets(), whose));
    if (tool.network().empty()) return OkStatus();
    return CheckNetwork(*inner_.NetworkOf(tool.name()),
                        *outer_.NetworkOf(declared != nullptr ? tool.name() : ""), whose);
  }

  // Patterns overlap in too many ways to compare by example. It is enough that every restriction
  // stays, and that no new exception could override one.
  Status CheckCommands() const {
    const Rules<v1::CommandRule>& ours = inner_.policy().commands();
    const Rules<v1::CommandRule>& theirs = outer_.policy().commands();
    for (const v1::CommandRule& limit : theirs) {
      const auto keeps = [&](const v1::CommandRule& rule) {
        return rule.action() == v1::ACTION_DENY ? Covers(rule, limit)
                                                : Describe(rule) == Describe(limit);
      };
      if (limit.action() == v1::ACTION_ALLOW || std::ranges::any_of(ours, keeps)) continue;
      return Wider(Cat("drop the command rule '", Describe(limit), "'"));
    }
    for (const v1::CommandRule& rule : ours) {
      const auto same = [&](const auto& limit) { return Describe(limit) == Describe(rule); };
      const auto overridden = [&](const v1::CommandRule& limit) {
        return limit.action() == v1::ACTION_ASK && Specificity(limit) < Specificity(rule);
      };
      if (rule.action() == v1::ACTION_ALLOW && std::ranges::none_of(theirs, same) &&
          std::ranges::any_of(theirs, overridden)) {
        return Wider(Cat("allow the command '", rule.pattern(), "' without asking"));
      }
    }
    return OkStatus();
  }

  Status CheckWrites() const {
    for (const Rulebook* side : {&inner_, &outer_}) {
      for (const v1::WriteRule& rule : side->policy().writes()) {
        const v1::Action action = inner_.JudgeWrite(rule.path(), false).action;
        const v1::Action limit = outer_.JudgeWrite(rule.path(), false).action;
        if (Strictness(action) < Strictness(limit)) {
          return Wider(action, Cat("writes to ", rule.path()), limit);
        }
      }
    }
    return OkStatus();
  }

  const Rulebook inner_;
  const Rulebook outer_;
  size_t effort_ = 0;
};

// Adding a denial of all that a rule grants would leave a policy that does not do what it says.
Status CheckNotDenied(const Rules<v1::NetworkRule>& rules, const NetworkRules& own,
                      const NetworkRules& ceiling) {
  for (const v1::NetworkRule& rule : rules) {
    if (rule.action() == v1::ACTION_DENY || ceiling.DenialOf(rule) == nullptr) continue;
    if (own.DenialOf(rule) == nullptr) return Wider(rule.action(), Subject(rule), v1::ACTION_DENY);
  }
  return OkStatus();
}

// Adds a ceiling's rules on commands or on writes, with the same care.
template <typename Rule>
Status Inherit(Rules<Rule>& ours, const Rules<Rule>& ceiling) {
  const Rules<Rule> own = ours;
  const bool asks = std::ranges::count(own, v1::ACTION_ASK, &Rule::action) > 0;
  for (const Rule& limit : ceiling) {
    const auto same = [&](const Rule& rule) { return Describe(rule) == Describe(limit); };
    // The ceiling's exceptions must not override what the policy itself wants asked about.
    if ((limit.action() == v1::ACTION_ALLOW && asks) || std::ranges::any_of(own, same)) continue;
    for (const Rule& rule : own) {
      const bool loses =
          limit.action() == v1::ACTION_DENY ? Covers(limit, rule) : Subject(limit) == Subject(rule);
      if (loses && Strictness(rule.action()) < Strictness(limit.action())) {
        return Wider(rule.action(), Quoted(Subject(rule)), limit.action());
      }
    }
    *ours.Add() = limit;
  }
  return OkStatus();
}

}  // namespace

Status CheckNoWider(const v1::Policy& next, const v1::Policy& present) {
  return Comparison(next, present).Check(/*may_add_tools=*/false);
}

StatusOr<v1::Policy> UnderCeiling(v1::Policy policy, const v1::Policy& ceiling) {
  RETURN_IF_ERROR(CheckNotDenied(policy.network(), NetworkRules(policy.network()),
                                 NetworkRules(ceiling.network())));
  for (const v1::NetworkRule& rule : ceiling.network()) {
    if (rule.action() == v1::ACTION_DENY) *policy.add_network() = rule;
  }
  RETURN_IF_ERROR(Inherit(*policy.mutable_commands(), ceiling.commands()));
  RETURN_IF_ERROR(Inherit(*policy.mutable_writes(), ceiling.writes()));
  if (!policy.has_ask_timeout() && ceiling.has_ask_timeout()) {
    *policy.mutable_ask_timeout() = ceiling.ask_timeout();
  }
  // An agent must not keep off the record what its ceiling wants there.
  policy.mutable_turns()->MergeFrom(ceiling.turns());
  policy.mutable_exclusive_secrets()->MergeFrom(ceiling.exclusive_secrets());
  policy.set_record_answers_bytes(
      std::max(policy.record_answers_bytes(), ceiling.record_answers_bytes()));
  ASSIGN_OR_RETURN(v1::Policy whole, Normalised(std::move(policy)));
  RETURN_IF_ERROR(Comparison(whole, ceiling).Check(/*may_add_tools=*/true));
  return whole;
}

}  // namespace snapvm::policy
