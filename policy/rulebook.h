// Evaluates a normalised policy for a connection, a request, a command or a write. Of the rules
// that match, one that denies wins; then the most specific; then one that asks.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/request_rules.h"
#include "policy/rule.h"
#include "snapvm/v1/network.pb.h"

namespace snapvm::policy {

// One list of network rules, indexed by host. The rules must outlive it.
class NetworkRules {
 public:
  // The rule that decides, or null, from each port up to the next key. Port 0 is always a key.
  using ByPort = std::map<uint32_t, const v1::NetworkRule*>;

  // The denials of `outer`, if given, hold here too.
  explicit NetworkRules(const Rules<v1::NetworkRule>& rules, const NetworkRules* outer = nullptr);

  // By the rules on connections. For a wildcard or a range, this is about those of its hosts that
  // no narrower rule is about. Adds the number of port ranges that it examined to `effort`, if
  // given.
  ByPort Decide(const Host& host, size_t* effort = nullptr) const;

  // The same, but a port that none of those is about is opened by a rule that grants requests.
  ByPort Reach(const Host& host) const;

  // The rules on requests that hold here.
  const std::vector<RequestRule>& requests() const { return requests_; }
  RequestRules RequestsOn(const Host& host, uint32_t port) const;

  // One of them for this port, or null. While there is one, no bare address can be connected to on
  // that port: the server there might be one whose requests are to be judged.
  const v1::NetworkRule* RequestRuleOnPort(uint32_t port) const;

  // A rule that denies all that `rule` is about, or null.
  const v1::NetworkRule* DenialOf(const v1::NetworkRule& rule) const;

  // The hosts of all rules that hold here.
  std::vector<Host> Hosts() const;

  // Whether a rule allows, or asks about, a name.
  bool grants_names() const { return grants_names_; }

 private:
  struct Match {
    const v1::NetworkRule* rule;
    size_t specificity;
  };
  void Collect(const Host& host, bool only_denials, std::vector<Match>& matches) const;
  static ByPort PickWinners(const std::vector<Match>& matches, size_t* effort);

  const NetworkRules* const outer_;
  std::multimap<std::string_view, const v1::NetworkRule*> names_;
  std::multimap<Range, const v1::NetworkRule*> ranges_;
  std::set<int> prefix_lengths_;
  std::vector<RequestRule> requests_;
  bool grants_names_ = false;
};

const v1::NetworkRule* RuleAt(const NetworkRules::ByPort& rules, uint32_t port);

inline v1::Action ActionOf(const v1::NetworkRule* rule) {
  return rule != nullptr ? rule->action() : v1::ACTION_DENY;
}

struct Verdict {
  v1::Action action = v1::ACTION_DENY;
  // The rule that decided, in words. Empty if none did.
  std::string rule;
  // Why a connection is refused.
  v1::Connection::Refusal refusal = v1::Connection::REFUSAL_UNSPECIFIED;
  // The same for people. For a call, it has only what `rule` does not say.
  std::string detail;
  // For a connection that is not denied: whether each of its requests must be judged.
  bool inspect = false;
};

// The tools that the running commands were started for, with "" for a command that has none. The
// guest gets only what all of them are granted. With no command, that is the policy's `network`.
using RunningTools = std::set<std::string>;

// Thread-safe.
class Rulebook {
 public:
  explicit Rulebook(v1::Policy policy);
  Rulebook(const Rulebook&) = delete;
  Rulebook& operator=(const Rulebook&) = delete;

  const v1::Policy& policy() const { return policy_; }

  // The rules for commands of `tool`, or of none. Null if that tool may not be run.
  const NetworkRules* NetworkOf(const std::string& tool) const;

  // `host` is a name or an address, and may be any bytes.
  Verdict JudgeConnection(std::string_view host, uint32_t port, const RunningTools& running) const;

  // For a request in a connection that is inspected.
  Verdict JudgeRequest(std::string_view host, uint32_t port, const Request& request,
                       const RunningTools& running) const;

  // Whether such a request begins a turn, or a lenient server might take it for one that does.
  bool BeginsTurn(std::string_view host, uint32_t port, const Request& request) const;

  // Whether `host` is kMarkHost, and the daemon answers there.
  bool TakesMarksAt(std::string_view host) const;

  bool GrantsSecret(const std::string& name, const RunningTools& running) const;

  // All that the policy or any of its tools is granted.
  const std::set<std::string>& secrets() const { return secrets_; }

  // Whether any connection may be inspected.
  bool inspects() const { return inspects_; }

  // Allows `name` if a connection to any of its ports is allowed or asked about.
  Verdict JudgeLookup(std::string_view name, const RunningTools& running) const;

  // Whether a connection to `host` that was let through may be made to `address`. Never asks.
  // `own_addresses` are those of the daemon's host, which no firewall stands in front of.
  Verdict JudgeAddress(std::string_view host, uint32_t port, std::string_view address,
                       const RunningTools& running,
                       const std::set<Range>& own_addresses = {}) const;

  // `tool` may be empty.
  Verdict JudgeCommand(const std::vector<std::string>& argv, const std::string& tool) const;

  // With `whole_tree`, all that may lie below it is changed too.
  Verdict JudgeWrite(std::string_view path, bool whole_tree) const;

 private:
  Verdict WithTurns(Verdict verdict, const Host& host, uint32_t port) const;
  Verdict WithMarks(Verdict verdict, const Host& host) const;

  const v1::Policy policy_;
  std::map<std::string, NetworkRules> networks_;
  std::vector<RequestRule> turns_;
  std::set<std::string> secrets_;
  bool inspects_ = false;
};

// Whether `text` is `pattern` with some text, or none, in place of each "*".
bool MatchesPattern(std::string_view pattern, std::string_view text);

// Whether `outer` matches all that `inner` does.
bool Covers(const v1::CommandRule& outer, const v1::CommandRule& inner);
bool Covers(const v1::WriteRule& outer, const v1::WriteRule& inner);

// How much of a command line the rule spells out.
size_t Specificity(const v1::CommandRule& rule);

}  // namespace snapvm::policy
