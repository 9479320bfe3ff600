#include "policy/rulebook.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <tuple>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "policy/policy.h"
#include "policy/request_forms.h"
#include "policy/turns.h"

namespace snapvm::policy {
namespace {

using v1::Connection;

// The lesser of two rules that match decides.
auto Precedence(v1::Action action, size_t specificity, uint32_t breadth = 0) {
  return std::tuple(action != v1::ACTION_DENY, ~specificity, breadth, action != v1::ACTION_ASK);
}

// What the rules of one tool, or of none, say about one host.
struct ToolDecision {
  std::string tool;
  NetworkRules::ByPort rules;
  const NetworkRules* source;  // Null if that tool may not be run.
};

std::vector<ToolDecision> DecisionsFor(const Host& host, const Rulebook& book,
                                       const RunningTools& running) {
  std::vector<ToolDecision> decisions;
  for (const std::string& tool : running.empty() ? RunningTools{""} : running) {
    const NetworkRules* rules = book.NetworkOf(tool);
    decisions.push_back(
        {tool, rules != nullptr ? rules->Reach(host) : NetworkRules::ByPort{{0, nullptr}}, rules});
  }
  return decisions;
}

// The strictest opinion. A rule that denies is stricter than the lack of a rule.
const ToolDecision& Strictest(const std::vector<ToolDecision>& decisions, uint32_t port) {
  return *std::ranges::max_element(decisions, {}, [&](const ToolDecision& decision) {
    const v1::NetworkRule* rule = RuleAt(decision.rules, port);
    return std::pair(Strictness(ActionOf(rule)), rule != nullptr);
  });
}

Verdict Refusal(Connection::Refusal refusal, std::string detail, std::string rule = "") {
  return {v1::ACTION_DENY, std::move(rule), refusal, std::move(detail)};
}

// `subject` is the host, with its port unless it is only being looked up.
Verdict VerdictOn(std::string_view subject, const std::vector<ToolDecision>& decisions,
                  uint32_t port) {
  const ToolDecision& decision = Strictest(decisions, port);
  const v1::NetworkRule* rule = RuleAt(decision.rules, port);
  if (rule == nullptr) {
    return Refusal(Connection::NO_RULE,
                   Cat("no rule ", decision.tool.empty() ? "" : Cat("of tool ", decision.tool, " "),
                       "allows ", subject,
                       decisions.size() > 1 ? ", and commands that overlap get only what all of "
                                              "them are granted"
                                            : ""));
  }
  if (rule->action() != v1::ACTION_DENY) return {rule->action(), Describe(*rule)};
  return Refusal(Connection::DENIED, Cat("the rule '", Describe(*rule), "' refuses ", subject),
                 Describe(*rule));
}

std::optional<GuardedBlock> GuardedBlockFor(const Host& address) {
  if (const GuardedBlock* guard = GuardedBlockOf(*address.range)) return *guard;
  return address.own ? std::optional(GuardedBlock{*address.range, "local"}) : std::nullopt;
}

Verdict Guarded(const Host& address, uint32_t port, const GuardedBlock& block) {
  return Refusal(Connection::GUARDED_ADDRESS, Cat(address.text, " is a ", block.kind,
                                                  " address, which needs a rule of its own: ",
                                                  "allow ", HostAndPort(address.text, port)));
}

Verdict NeedsName(const Host& address, uint32_t port, std::string rule) {
  return Refusal(Connection::DENIED,
                 Cat("rules on requests hold on this port, so connect to a name, and not to ",
                     HostAndPort(address.text, port)),
                 std::move(rule));
}

// What the rules on requests add to a `verdict` that lets a connection through.
Verdict WithInspection(Verdict verdict, const Host& host, uint32_t port,
                       const std::vector<ToolDecision>& decisions) {
  for (const ToolDecision& decision : decisions) {
    if (!decision.source->RequestsOn(host, port).empty()) verdict.inspect = true;
    if (const v1::NetworkRule* seal =
            host.range ? decision.source->RequestRuleOnPort(port) : nullptr) {
      return NeedsName(host, port, Describe(*seal));
    }
  }
  return verdict;
}

// The guest chose `text`, so "*" must not pass for a name.
std::optional<Host> SingleHost(std::string_view text) {
  StatusOr<Host> host = ParseHost(text);
  const bool plain = text.find_first_of(" \t\r\n\f\v/") == std::string_view::npos;
  if (!host.ok() || !host->is_single() || !plain) return std::nullopt;
  return *std::move(host);
}

Verdict NotAHost(std::string_view text) {
  return Refusal(Connection::NO_RULE, Cat(Quoted(text), " is not a name or an address"));
}

bool LiesIn(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (directory == "/" || path.size() == directory.size() || path[directory.size()] == '/');
}

// Allows what no rule matches. `specificity` gives nothing for a rule that does not match.
template <typename Rule, typename Measure>
Verdict JudgeCall(const Rules<Rule>& rules, const Measure& specificity) {
  Verdict verdict{v1::ACTION_ALLOW};
  std::optional<decltype(Precedence({}, 0))> best;
  for (const Rule& rule : rules) {
    const std::optional<size_t> measure = specificity(rule);
    if (!measure || (best && *best <= Precedence(rule.action(), *measure))) continue;
    best = Precedence(rule.action(), *measure);
    verdict = {rule.action(), Describe(rule)};
  }
  return verdict;
}

void Tighten(Verdict& verdict, Verdict other) {
  if (Strictness(other.action) > Strictness(verdict.action)) verdict = std::move(other);
}

std::string WithoutProgramDirectory(const std::string& line) {
  const size_t slash = line.rfind('/', line.find(' '));
  return line.substr(slash == std::string::npos ? 0 : slash + 1);
}

}  // namespace

NetworkRules::NetworkRules(const Rules<v1::NetworkRule>& rules, const NetworkRules* outer)
    : outer_(outer) {
  for (const v1::NetworkRule& rule : rules) {
    if (const std::optional<Range> range = HostOf(rule).range) {
      ranges_.emplace(*range, &rule);
      prefix_lengths_.insert(range->bits());
      continue;
    }
    grants_names_ |= rule.action() != v1::ACTION_DENY;
    if (IsOnRequests(rule)) {
      requests_.emplace_back(rule);
    } else {
      names_.emplace(rule.host(), &rule);
    }
  }
  if (outer == nullptr) return;
  for (const RequestRule& each : outer->requests_) {
    if (each.rule().action() == v1::ACTION_DENY) requests_.push_back(each);
  }
}

void NetworkRules::Collect(const Host& host, bool only_denials, std::vector<Match>& matches) const {
  const auto take = [&](const auto& index, const auto& key, size_t specificity, bool may_grant) {
    for (auto [it, end] = index.equal_range(key); it != end; ++it) {
      if (it->second->action() == v1::ACTION_DENY || (may_grant && !only_denials)) {
        matches.push_back({it->second, specificity});
      }
    }
  };
  if (host.range) {
    const std::optional<GuardedBlock> guard = GuardedBlockFor(host);
    for (const int bits : prefix_lengths_) {
      if (bits > host.range->bits()) break;
      take(ranges_, host.range->Widened(bits), bits, !guard || bits >= guard->range.bits());
    }
  } else {
    const std::string& name = host.text;
    if (host.is_single()) take(names_, name, name.size() + 1, true);
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      take(names_, "*" + name.substr(dot), name.size() - dot, true);
    }
    take(names_, "*", 0, true);
  }
  if (outer_ != nullptr) outer_->Collect(host, /*only_denials=*/true, matches);
}

NetworkRules::ByPort NetworkRules::Decide(const Host& host, size_t* effort) const {
  std::vector<Match> matches;
  Collect(host, /*only_denials=*/false, matches);
  return PickWinners(matches, effort);
}

NetworkRules::ByPort NetworkRules::Reach(const Host& host) const {
  std::vector<Match> matches;
  Collect(host, /*only_denials=*/false, matches);
  for (const RequestRule& each : requests_) {
    if (each.rule().action() != v1::ACTION_DENY && each.host().Contains(host)) {
      matches.push_back({&each.rule(), 0});
    }
  }
  return PickWinners(matches, nullptr);
}

RequestRules NetworkRules::RequestsOn(const Host& host, uint32_t port) const {
  RequestRules found;
  for (const RequestRule& each : requests_) {
    if (each.HasPort(port) && each.host().Contains(host)) found.push_back(&each);
  }
  return found;
}

const v1::NetworkRule* NetworkRules::RequestRuleOnPort(uint32_t port) const {
  const auto found = std::ranges::find_if(
      requests_, [port](const RequestRule& each) { return each.HasPort(port); });
  return found != requests_.end() ? &found->rule() : nullptr;
}

// A sweep over the ports, at each of which some rules begin or cease to match.
NetworkRules::ByPort NetworkRules::PickWinners(const std::vector<Match>& matches, size_t* effort) {
  using Contender = std::pair<decltype(Precedence({}, 0)), size_t>;
  std::map<uint32_t, std::vector<std::pair<Contender, bool>>> edges;
  for (size_t i = 0; i < matches.size(); ++i) {
    const v1::NetworkRule& rule = *matches[i].rule;
    for (const auto [first, last] : PortsOf(rule)) {
      const Contender contender(Precedence(rule.action(), matches[i].specificity, last - first), i);
      edges[first].emplace_back(contender, true);
      edges[last + 1].emplace_back(contender, false);
      if (effort != nullptr) ++*effort;
    }
  }
  ByPort decided{{0, nullptr}};
  std::multiset<Contender> matching;
  for (const auto& [port, changes] : edges) {
    for (const auto& [contender, begins] : changes) {
      if (begins) {
        matching.insert(contender);
      } else {
        matching.erase(matching.find(contender));
      }
    }
    decided[port] = matching.empty() ? nullptr : matches[matching.begin()->second].rule;
  }
  return decided;
}

const v1::NetworkRule* NetworkRules::DenialOf(const v1::NetworkRule& rule) const {
  std::vector<Match> denials;
  Collect(HostOf(rule), /*only_denials=*/true, denials);
  const auto found =
      std::ranges::find_if(denials, [&](const Match& match) { return Covers(*match.rule, rule); });
  return found != denials.end() ? found->rule : nullptr;
}

std::vector<Host> NetworkRules::Hosts() const {
  std::vector<Host> hosts;
  for (const NetworkRules* rules = this; rules != nullptr; rules = rules->outer_) {
    const auto add = [&](const auto& index) {
      for (const auto& [key, rule] : index) {
        const bool holds = rules == this || rule->action() == v1::ACTION_DENY;
        if (holds && (hosts.empty() || hosts.back().text != rule->host())) {
          hosts.push_back(HostOf(*rule));
        }
      }
    };
    add(rules->names_);
    add(rules->ranges_);
  }
  std::set<std::string_view> seen;
  for (const RequestRule& each : requests_) {
    if (seen.insert(each.host().text).second) hosts.push_back(each.host());
  }
  return hosts;
}

const v1::NetworkRule* RuleAt(const NetworkRules::ByPort& rules, uint32_t port) {
  return std::prev(rules.upper_bound(port))->second;
}

Rulebook::Rulebook(v1::Policy policy) : policy_(std::move(policy)) {
  const NetworkRules& plain = networks_.try_emplace("", policy_.network()).first->second;
  secrets_.insert(policy_.secrets().begin(), policy_.secrets().end());
  for (const v1::ToolGrant& tool : policy_.tools()) {
    if (tool.action() == v1::ACTION_DENY) continue;
    networks_.try_emplace(tool.name(), tool.network(), &plain);
    secrets_.insert(tool.secrets().begin(), tool.secrets().end());
  }
  for (const v1::NetworkRule& rule : policy_.turns()) turns_.emplace_back(rule);
  const auto on_requests = [](const auto& entry) { return !entry.second.requests().empty(); };
  inspects_ = !secrets_.empty() || !policy_.exclusive_secrets().empty() || !turns_.empty() ||
              std::ranges::any_of(networks_, on_requests);
}

const NetworkRules* Rulebook::NetworkOf(const std::string& tool) const {
  const auto found = networks_.find(tool);
  return found != networks_.end() ? &found->second : nullptr;
}

Verdict Rulebook::JudgeConnection(std::string_view host, uint32_t port,
                                  const RunningTools& running) const {
  const std::optional<Host> parsed = SingleHost(host);
  if (!parsed) return NotAHost(host);
  const std::vector<ToolDecision> decisions = DecisionsFor(*parsed, *this, running);
  Verdict verdict = VerdictOn(HostAndPort(parsed->text, port), decisions, port);
  if (TakesMarksAt(parsed->text)) return WithMarks(std::move(verdict), *parsed);
  if (verdict.action != v1::ACTION_DENY) {
    return WithTurns(WithInspection(std::move(verdict), *parsed, port, decisions), *parsed, port);
  }
  const GuardedBlock* guard = parsed->range ? GuardedBlockOf(*parsed->range) : nullptr;
  if (guard == nullptr || verdict.refusal != Connection::NO_RULE) return verdict;
  // The guard is the cause only if a wider range would have let it through.
  const Range around = guard->range.Widened(guard->range.bits() - 1);
  const std::vector<ToolDecision> wider = DecisionsFor({around.Text(), around}, *this, running);
  const bool granted = ActionOf(RuleAt(Strictest(wider, port).rules, port)) != v1::ACTION_DENY;
  return granted ? Guarded(*parsed, port, *guard) : verdict;
}

Verdict Rulebook::JudgeRequest(std::string_view host, uint32_t port, const Request& request,
                               const RunningTools& running) const {
  const std::optional<Host> parsed = SingleHost(host);
  if (!parsed) return NotAHost(host);
  std::vector<ToolDecision> decisions = DecisionsFor(*parsed, *this, running);
  for (ToolDecision& decision : decisions) {
    if (decision.source == nullptr) continue;
    decision.rules = {{0, DecideRequest(decision.source->RequestsOn(*parsed, port),
                                        RuleAt(decision.source->Decide(*parsed), port), request)}};
  }
  return WithMarks(VerdictOn("this request", decisions, port), *parsed);
}

Verdict Rulebook::WithTurns(Verdict verdict, const Host& host, uint32_t port) const {
  if (verdict.action == v1::ACTION_DENY) return verdict;
  for (const RequestRule& rule : turns_) {
    if (!rule.HasPort(port)) continue;
    if (host.range) return NeedsName(host, port, "turn " + Subject(rule.rule()));
    if (rule.host().Contains(host)) verdict.inspect = true;
  }
  return verdict;
}

// Nothing leaves the host for a mark, so it needs no rule. A denial wins all the same.
Verdict Rulebook::WithMarks(Verdict verdict, const Host& host) const {
  if (!TakesMarksAt(host.text) || verdict.refusal == Connection::DENIED) return verdict;
  return {.action = v1::ACTION_ALLOW, .inspect = true};
}

bool Rulebook::TakesMarksAt(std::string_view host) const {
  return !turns_.empty() && host == kMarkHost;
}

bool Rulebook::BeginsTurn(std::string_view host, uint32_t port, const Request& request) const {
  const std::optional<Host> parsed = SingleHost(host);
  return parsed && std::ranges::any_of(turns_, [&](const RequestRule& rule) {
           return rule.HasPort(port) && rule.host().Contains(*parsed) &&
                  rule.MatchesLeniently(request);
         });
}

bool Rulebook::GrantsSecret(const std::string& name, const RunningTools& running) const {
  const auto grants = [&](const std::string& tool) {
    if (NetworkOf(tool) == nullptr) return false;
    const auto& names = tool.empty() ? policy_.secrets() : FindTool(policy_, tool)->secrets();
    return std::binary_search(names.begin(), names.end(), name);
  };
  return running.empty() ? grants("") : std::ranges::all_of(running, grants);
}

Verdict Rulebook::JudgeLookup(std::string_view name, const RunningTools& running) const {
  const std::optional<Host> host = SingleHost(name);
  if (!host) return NotAHost(name);
  const std::vector<ToolDecision> decisions = DecisionsFor(*host, *this, running);
  for (const ToolDecision& decision : decisions) {
    for (const auto& [port, rule] : decision.rules) {
      const auto lets_through = [port = port](const ToolDecision& any) {
        return ActionOf(RuleAt(any.rules, port)) != v1::ACTION_DENY;
      };
      if (std::ranges::all_of(decisions, lets_through)) return {v1::ACTION_ALLOW, Describe(*rule)};
    }
  }
  return WithMarks(VerdictOn(host->text, decisions, 443), *host);
}

Verdict Rulebook::JudgeAddress(std::string_view host, uint32_t port, std::string_view address,
                               const RunningTools& running,
                               const std::set<Range>& own_addresses) const {
  std::optional<Host> dialled = SingleHost(address);
  if (!dialled || !dialled->range) return NotAHost(address);
  dialled->own = own_addresses.contains(*dialled->range);
  Verdict verdict =
      VerdictOn(HostAndPort(dialled->text, port), DecisionsFor(*dialled, *this, running), port);
  if (verdict.refusal == Connection::DENIED || verdict.action == v1::ACTION_ALLOW) return verdict;
  const std::optional<GuardedBlock> guard = GuardedBlockFor(*dialled);
  // An approver who was shown a name has not approved the address behind it.
  const bool approved = verdict.action == v1::ACTION_ASK && Range::Parse(host) == dialled->range;
  return !guard || approved ? Verdict{v1::ACTION_ALLOW} : Guarded(*dialled, port, *guard);
}

Verdict Rulebook::JudgeCommand(const std::vector<std::string>& argv,
                               const std::string& tool) const {
  Verdict verdict{v1::ACTION_ALLOW};
  if (!policy_.commands().empty()) {
    const std::string line = SingleSpaced(absl::StrJoin(argv, " "));
    // "/bin/rm" must not dodge a rule that holds "rm" back, nor "/tmp/ls" gain by one for "ls".
    std::vector<std::string> other_spellings = {WithoutProgramDirectory(line)};
    // E2B's SDKs wrap every command so, and no rule on one would ever match.
    if (argv.size() == 4 && argv[0] == "/bin/bash" && argv[1] == "-l" && argv[2] == "-c") {
      const std::string script = SingleSpaced(argv[3]);
      other_spellings.insert(other_spellings.end(), {script, WithoutProgramDirectory(script)});
    }
    verdict = JudgeCall(policy_.commands(), [&](const v1::CommandRule& rule) {
      const auto fits = [&](const std::string& text) {
        return MatchesPattern(rule.pattern(), text);
      };
      const bool matches = fits(line) || (rule.action() != v1::ACTION_ALLOW &&
                                          std::ranges::any_of(other_spellings, fits));
      return matches ? std::optional(Specificity(rule)) : std::nullopt;
    });
  }
  if (tool.empty()) return verdict;
  const v1::ToolGrant* grant = FindTool(policy_, tool);
  if (grant == nullptr) {
    return {.action = v1::ACTION_DENY, .detail = Cat("it declares no tool ", Quoted(tool))};
  }
  Tighten(verdict, {grant->action(), Cat(ActionWord(grant->action()), " tool ", tool)});
  return verdict;
}

Verdict Rulebook::JudgeWrite(std::string_view path, bool whole_tree) const {
  if (!path.starts_with('/') && !policy_.writes().empty()) {
    // Only the guest knows where it starts.
    return {.action = v1::ACTION_DENY, .detail = "it has rules on writes, so give a full path"};
  }
  const std::string clean = CleanPath(path);
  Verdict verdict = JudgeCall(policy_.writes(), [&](const v1::WriteRule& rule) {
    return LiesIn(clean, rule.path()) ? std::optional(rule.path().size()) : std::nullopt;
  });
  for (const v1::WriteRule& rule : policy_.writes()) {
    if (whole_tree && LiesIn(rule.path(), clean)) Tighten(verdict, {rule.action(), Describe(rule)});
  }
  return verdict;
}

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) return pattern == text;
  const size_t last = pattern.rfind('*');
  const std::string_view tail = pattern.substr(last + 1);
  if (text.size() < first + tail.size() || !text.starts_with(pattern.substr(0, first)) ||
      !text.ends_with(tail)) {
    return false;
  }
  text = text.substr(first, text.size() - first - tail.size());
  // The earliest place for each piece is the best, and memmem finds it in linear time.
  for (size_t star = first; star != last; star = pattern.find('*', star + 1)) {
    const std::string_view piece = pattern.substr(star + 1, pattern.find('*', star + 1) - star - 1);
    const void* found = memmem(text.data(), text.size(), piece.data(), piece.size());
    if (found == nullptr) return false;
    text.remove_prefix(static_cast<const char*>(found) - text.data() + piece.size());
  }
  return true;
}

bool Covers(const v1::CommandRule& outer, const v1::CommandRule& inner) {
  // Only a "*" of `outer` can match one of `inner`.
  return MatchesPattern(outer.pattern(), inner.pattern());
}

bool Covers(const v1::WriteRule& outer, const v1::WriteRule& inner) {
  return LiesIn(inner.path(), outer.path());
}

size_t Specificity(const v1::CommandRule& rule) {
  return rule.pattern().size() - std::ranges::count(rule.pattern(), '*');
}

}  // namespace snapvm::policy
