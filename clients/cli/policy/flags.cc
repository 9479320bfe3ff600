#include "clients/cli/policy/flags.h"

#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/text.h"
#include "policy/file.h"
#include "policy/policy.h"
#include "policy/rule.h"
#include "policy/turns.h"

namespace snapvm::cli {

std::vector<Option> RequestOptions() {
  return {{"secret", "NAME", "a secret that its requests may use", 0, /*repeatable=*/true},
          {"exclusive-secret", "NAME", "the same, and that secret's hosts get no other credential",
           0, /*repeatable=*/true},
          {"turn", "REQUEST", "'POST HOST[:PORT]/PATH': each such request begins a step", 0,
           /*repeatable=*/true},
          {"record-answers", "SIZE",
           "keeps answers to inspected requests up to this size, for replay"}};
}

Status AddRequestOptions(const Arguments& arguments, v1::Policy& policy) {
  for (const std::string& name : arguments.Values("secret")) policy.add_secrets(name);
  for (const std::string& name : arguments.Values("exclusive-secret")) {
    policy.add_secrets(name);
    policy.add_exclusive_secrets(name);
  }
  for (const std::string& text : arguments.Values("turn")) {
    const StatusOr<v1::NetworkRule> rule = policy::ParseTurnRule(text);
    if (!rule.ok()) return UsageError(Cat("--turn: ", rule.status().message()));
    *policy.add_turns() = *rule;
  }
  ASSIGN_OR_RETURN(const std::optional<uint64_t> bytes, arguments.Size("record-answers"));
  if (bytes) policy.set_record_answers_bytes(*bytes);
  return OkStatus();
}

std::vector<Option> WithPolicyOptions(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"allow", "RULE",
                   "what the guest may reach: HOST[:PORT], @preset, fetch:HOST/REPOSITORY, "
                   "read:HOST and more; "
                   "see 'policy allow --help'",
                   0, /*repeatable=*/true},
                  {"ask", "RULE", "the same, once an approver agrees", 0, /*repeatable=*/true},
                  {"deny", "RULE", "refused, whatever else allows it", 0, /*repeatable=*/true}});
  std::ranges::move(RequestOptions(), std::back_inserter(options));
  options.push_back({"policy", "FILE", "a policy in TOML, to which those add"});
  return options;
}

StatusOr<std::optional<v1::Policy>> ReadPolicyOptions(const Arguments& arguments) {
  v1::Policy rules;
  for (const v1::Action action : {v1::ACTION_ALLOW, v1::ACTION_ASK, v1::ACTION_DENY}) {
    const std::string option = policy::ActionWord(action);
    RETURN_IF_ERROR(AddHostRules("--" + option, action, arguments.Values(option), rules));
  }
  const auto given = [&](const Option& option) { return arguments.Has(option.name); };
  if (std::ranges::none_of(WithPolicyOptions({}), given)) return std::nullopt;
  v1::Policy whole;
  if (arguments.Has("policy")) {
    ASSIGN_OR_RETURN(whole, ReadPolicyFile(arguments.Value("policy")));
  }
  whole.MergeFrom(rules);
  RETURN_IF_ERROR(AddRequestOptions(arguments, whole));
  return policy::Normalised(std::move(whole));
}

Status AddHostRules(const std::string& what, v1::Action action,
                    const std::vector<std::string>& hosts, v1::Policy& policy) {
  for (const std::string& host : hosts) {
    const StatusOr<std::vector<v1::NetworkRule>> rules = policy::ParseNetworkRules(action, host);
    if (!rules.ok()) return UsageError(Cat(what, ": ", rules.status().message()));
    policy.mutable_network()->Add(rules->begin(), rules->end());
  }
  return OkStatus();
}

StatusOr<std::string> ReadDocument(const std::string& path) {
  return path == "-" ? ReadToEnd(STDIN_FILENO, policy::kMaxFileBytes)
                     : ReadFile(path, policy::kMaxFileBytes);
}

StatusOr<v1::Policy> ReadPolicyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadDocument(path));
  return policy::ParsePolicyFile(text, path == "-" ? "standard input" : path);
}

}  // namespace snapvm::cli
