#include "policy/file.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/toml.h"
#include "base/toml_depth.h"
#include "base/units.h"
#include "policy/invalid.h"
#include "policy/policy.h"
#include "policy/request_forms.h"
#include "policy/rule.h"
#include "policy/turns.h"
#include "proto/times.h"

namespace snapvm::policy {
namespace {

constexpr int64_t kVersion = 1;
constexpr size_t kMaxErrorsShown = 8;
constexpr v1::Action kActions[] = {v1::ACTION_ALLOW, v1::ACTION_ASK, v1::ACTION_DENY};

// Turns a document into a policy. It goes on past an error, to report the others too.
class Reader {
 public:
  v1::Policy Read(const toml::table& document) {
    v1::Policy policy;
    ReadKeys(
        document, "the file",
        {{"version", ReadVersion},
         {"ask_timeout", [&](Node node) { return ReadTimeout(node, policy); }},
         {"record_answers", [&](Node node) { return ReadAnswerLimit(node, policy); }},
         SecretsKey("secrets", *policy.mutable_secrets()),
         SecretsKey("exclusive_secrets", *policy.mutable_exclusive_secrets()),
         {"turns", [&](Node node) { return ReadTurns(node, policy); }},
         {"network",
          [&](Node node) { return ReadRules(node, "network", *policy.mutable_network()); }},
         {"commands",
          [&](Node node) { return ReadRules(node, "commands", *policy.mutable_commands()); }},
         {"writes", [&](Node node) { return ReadRules(node, "writes", *policy.mutable_writes()); }},
         {"tools", [&](Node node) { return ReadTools(node, policy); }}});
    return policy;
  }

  // By line.
  const std::multimap<size_t, std::string>& errors() const { return errors_; }

 private:
  using Node = const toml::node&;
  using Keys = std::vector<std::pair<std::string, std::function<Status(Node)>>>;

  void Note(const toml::source_region& where, const Status& status) {
    if (!status.ok()) errors_.emplace(where.begin.line, std::string(status.message()));
  }

  // Returns whether all went well.
  bool ReadKeys(const toml::table& table, std::string_view what, const Keys& keys) {
    const size_t errors_before = errors_.size();
    for (const auto& [key, node] : table) {
      const auto known = std::ranges::find(keys, key.str(), &Keys::value_type::first);
      if (known != keys.end()) {
        Note(key.source(), known->second(node));
        continue;
      }
      std::vector<std::string> names;
      for (const auto& entry : keys) names.push_back(entry.first);
      Note(key.source(), Invalid(Cat(Quoted(key.str()), " is not a key of ", what, " (",
                                     absl::StrJoin(names, ", "), ")")));
    }
    return errors_.size() == errors_before;
  }

  static Keys::value_type TextKey(const std::string& key, std::string& text) {
    return {key, [key, &text](Node node) {
              if (!node.is_string()) return Invalid(Cat(key, " must be text in quotes"));
              text = node.as_string()->get();
              return OkStatus();
            }};
  }

  static Status ReadTexts(Node node, std::string_view key, Rules<std::string>& texts) {
    const auto is_text = [](Node each) { return each.is_string(); };
    const toml::array* list = node.as_array();
    if (list == nullptr || !std::all_of(list->begin(), list->end(), is_text)) {
      return Invalid(Cat(key, " must be a list of names in quotes, in [ ]"));
    }
    for (Node each : *list) *texts.Add() = each.as_string()->get();
    return OkStatus();
  }

  static Keys::value_type SecretsKey(const char* key, Rules<std::string>& names) {
    return {key, [key, &names](Node node) {
              RETURN_IF_ERROR(ReadTexts(node, key, names));
              return NormaliseSecrets(names);
            }};
  }

  static Status ReadTurns(Node node, v1::Policy& policy) {
    Rules<std::string> texts;
    if (!ReadTexts(node, "turns", texts).ok()) {
      return Invalid(R"(turns must be a list, such as ["POST api.anthropic.com/v1/messages"])");
    }
    for (const std::string& text : texts) {
      ASSIGN_OR_RETURN(*policy.add_turns(), ParseTurnRule(text));
    }
    return OkStatus();
  }

  static std::string TextOrNumber(Node node) {
    return node.is_integer() ? Cat(node.as_integer()->get()) : node.value_or(std::string());
  }

  static Status ReadAnswerLimit(Node node, v1::Policy& policy) {
    const StatusOr<uint64_t> bytes = ParseSize(TextOrNumber(node));
    if (!bytes.ok()) return Invalid("record_answers must be a size, such as \"64M\"");
    policy.set_record_answers_bytes(*bytes);
    return CheckAnswerLimit(*bytes);
  }

  static Status ReadVersion(Node node) {
    if (node.value_exact<int64_t>() == kVersion) return OkStatus();
    return Invalid(Cat("this release reads only version = ", kVersion, ", without quotes"));
  }

  static Status ReadTimeout(Node node, v1::Policy& policy) {
    const StatusOr<Duration> timeout = ParseDuration(TextOrNumber(node));
    if (!timeout.ok()) return Invalid("ask_timeout must be a time, such as \"90s\" or \"5m\"");
    *policy.mutable_ask_timeout() = ToProto(*timeout);
    return CheckAskTimeout(*timeout);
  }

  template <typename Rule>
  Status ReadRules(Node node, const std::string& section, Rules<Rule>& rules) {
    if (!node.is_table()) {
      return Invalid(Cat(section, " must be a table, [", section, "], of allow, ask and deny"));
    }
    Keys keys;
    for (const v1::Action action : kActions) {
      keys.emplace_back(ActionWord(action), [&, action](Node list) {
        if (!list.is_array()) return Invalid(Cat(ActionWord(action), " must be a list, in [ ]"));
        for (Node entry : *list.as_array()) {
          Rule rule;
          rule.set_action(action);
          Note(entry.source(), entry.is_string() || entry.is_table()
                                   ? ReadRule(entry, std::move(rule), rules)
                                   : Invalid("a rule must be text in quotes, or a table"));
        }
        return OkStatus();
      });
    }
    ReadKeys(*node.as_table(), Cat("[", section, "]"), keys);
    return OkStatus();
  }

  // A rule is its subject alone, or a table with that and `more`. Returns whether it could be read.
  bool ReadEntry(Node entry, const std::string& key, std::string& subject, Keys more) {
    if (entry.is_string()) subject = entry.as_string()->get();
    more.insert(more.begin(), TextKey(key, subject));
    return entry.is_string() || ReadKeys(*entry.as_table(), "a rule", more);
  }

  static Status ReadPorts(Node node, v1::NetworkRule& rule) {
    const toml::array* list = node.as_array();
    if (list == nullptr || list->empty()) {
      return Invalid("ports must be a list, such as [22, \"8000-8999\"]");
    }
    for (Node port : *list) {
      if (!port.is_integer() && !port.is_string()) return Invalid("a port must be a whole number");
      RETURN_IF_ERROR(AddPorts(
          port.is_integer() ? Cat(port.as_integer()->get()) : port.as_string()->get(), rule));
    }
    return OkStatus();
  }

  Status ReadRule(Node entry, v1::NetworkRule given, Rules<v1::NetworkRule>& rules) {
    if (!ReadEntry(entry, "host", *given.mutable_host(),
                   {{"ports", [&](Node node) { return ReadPorts(node, given); }},
                    {"methods",
                     [&](Node node) {
                       RETURN_IF_ERROR(ReadTexts(node, "methods", *given.mutable_methods()));
                       return given.methods().empty() ? Invalid("methods is empty; write [\"ANY\"]")
                                                      : OkStatus();
                     }},
                    TextKey("path", *given.mutable_path()),
                    TextKey("note", *given.mutable_note())})) {
      return OkStatus();
    }
    ASSIGN_OR_RETURN(std::vector<v1::NetworkRule> parsed,
                     ParseNetworkRules(given.action(), given.host()));
    for (v1::NetworkRule& rule : parsed) {
      if (!given.ports().empty() && !rule.ports().empty()) {
        return Invalid(Cat(Quoted(given.host()), " has its ports already; leave out `ports`"));
      }
      rule.mutable_ports()->MergeFrom(given.ports());
      if (!given.methods().empty() || !given.path().empty()) {
        if (IsOnRequests(rule)) {
          return Invalid(Cat(Quoted(given.host()), " has its methods and its path already"));
        }
        *rule.mutable_methods() = given.methods();
        rule.set_path(given.path());
      }
      if (!given.note().empty()) rule.set_note(given.note());
      RETURN_IF_ERROR(Normalise(rule));
      rules.Add(std::move(rule));
    }
    return OkStatus();
  }

  Status ReadRule(Node entry, v1::CommandRule rule, Rules<v1::CommandRule>& rules) {
    return ReadCallRule(entry, "pattern", *rule.mutable_pattern(), rule, rules);
  }

  Status ReadRule(Node entry, v1::WriteRule rule, Rules<v1::WriteRule>& rules) {
    return ReadCallRule(entry, "path", *rule.mutable_path(), rule, rules);
  }

  template <typename Rule>
  Status ReadCallRule(Node entry, const std::string& key, std::string& subject, Rule& rule,
                      Rules<Rule>& rules) {
    if (!ReadEntry(entry, key, subject, {TextKey("note", *rule.mutable_note())})) return OkStatus();
    RETURN_IF_ERROR(Normalise(rule));
    *rules.Add() = rule;
    return OkStatus();
  }

  static Status ReadAction(Node node, v1::ToolGrant& tool) {
    const std::string word = absl::AsciiStrToLower(SingleSpaced(node.value_or(std::string())));
    const v1::Action* action = std::ranges::find(kActions, word, ActionWord);
    if (action == std::end(kActions)) return Invalid(R"(action must be "allow", "ask" or "deny")");
    tool.set_action(*action);
    return OkStatus();
  }

  Status ReadTools(Node tools, v1::Policy& policy) {
    constexpr char kShape[] = "each tool must be a table of its own, such as [tools.fetch]";
    if (!tools.is_table()) return Invalid(kShape);
    for (const auto& [name, grant] : *tools.as_table()) {
      if (!grant.is_table()) {
        Note(name.source(), Invalid(kShape));
        continue;
      }
      v1::ToolGrant& tool = *policy.add_tools();
      tool.set_name(std::string(name.str()));
      tool.set_action(v1::ACTION_ALLOW);
      const std::string section = Cat("tools.", Printable(tool.name(), 128), ".network");
      ReadKeys(*grant.as_table(), "a tool",
               {{"action", [&](Node node) { return ReadAction(node, tool); }},
                {"network",
                 [&](Node node) { return ReadRules(node, section, *tool.mutable_network()); }},
                SecretsKey("secrets", *tool.mutable_secrets()),
                TextKey("note", *tool.mutable_note())});
      Note(name.source(), Normalise(tool));
    }
    return OkStatus();
  }

  std::multimap<size_t, std::string> errors_;
};

StatusOr<v1::Policy> Parse(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return Invalid("it is saved as UTF-16; save it as UTF-8");
  }
  // That is what a failed export leaves, and it would drop every rule on commands and writes.
  if (text.empty()) return Invalid("it is empty; for a policy with no rules, write version = 1");
  if (const auto line = TooDeepTomlLine(text)) {
    return Invalid(Cat("line ", *line, ": a key is too deep"));
  }
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Invalid(Cat("line ", error.source().begin.line,
                       ": this is not TOML: ", Printable(error.description(), 300)));
  }
  Reader reader;
  v1::Policy policy = reader.Read(document);
  if (reader.errors().empty()) return Normalised(std::move(policy));
  std::vector<std::string> shown;
  for (const auto& [line, message] : reader.errors()) {
    if (shown.size() < kMaxErrorsShown) shown.push_back(Cat("line ", line, ": ", message));
  }
  if (const size_t more = reader.errors().size() - shown.size(); more > 0) {
    shown.push_back(Cat("and ", more, " more"));
  }
  return Invalid(absl::StrJoin(shown, "; "));
}

// A policy's text is printable already, unless a daemon is not what it claims.
std::string String(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted +=
        absl::ascii_iscntrl(c) ? Cat("\\u", absl::Hex(c, absl::kZeroPad4)) : std::string(1, c);
  }
  return quoted + '"';
}

template <typename Rule>
std::string FormatRules(const Rules<Rule>& rules, std::string_view key, std::string_view prefix) {
  std::string text;
  for (const v1::Action action : kActions) {
    std::string list;
    for (const Rule& rule : rules) {
      if (rule.action() != action) continue;
      const std::string subject = String(Subject(rule));
      list += rule.note().empty()
                  ? Cat("  ", subject, ",\n")
                  : Cat("  { ", key, " = ", subject, ", note = ", String(rule.note()), " },\n");
    }
    if (!list.empty()) text += Cat(prefix, ActionWord(action), " = [\n", list, "]\n");
  }
  return text;
}

std::string FormatList(std::string_view key, const Rules<std::string>& names) {
  const auto quote = [](std::string* out, const std::string& name) { *out += String(name); };
  return names.empty() ? "" : Cat(key, " = [", absl::StrJoin(names, ", ", quote), "]\n");
}

// Exactly, which FormatSize is not.
std::string SizeValue(uint64_t bytes) {
  return bytes % kMiB == 0 ? String(Cat(bytes / kMiB, "M")) : Cat(bytes);
}

}  // namespace

StatusOr<v1::Policy> ParsePolicyFile(std::string_view text, std::string_view file_name) {
  StatusOr<v1::Policy> policy = Parse(text);
  if (!policy.ok()) return Annotate(policy.status(), Printable(file_name));
  return policy;
}

std::string FormatPolicyFile(const v1::Policy& policy) {
  std::string text = Cat("version = ", kVersion, "\n");
  if (policy.has_ask_timeout()) {
    text += Cat("ask_timeout = ", String(FormatDuration(AskTimeout(policy))), "\n");
  }
  if (policy.record_answers_bytes() > 0) {
    text += Cat("record_answers = ", SizeValue(policy.record_answers_bytes()), "\n");
  }
  Rules<std::string> turns;
  for (const v1::NetworkRule& rule : policy.turns()) turns.Add(Subject(rule));
  text += Cat(FormatList("secrets", policy.secrets()),
              FormatList("exclusive_secrets", policy.exclusive_secrets()),
              FormatList("turns", turns), "\n[network]\n");
  text += policy.network().empty() ? "allow = []\n" : FormatRules(policy.network(), "host", "");
  if (!policy.commands().empty()) {
    text += "\n[commands]\n" + FormatRules(policy.commands(), "pattern", "");
  }
  if (!policy.writes().empty()) text += "\n[writes]\n" + FormatRules(policy.writes(), "path", "");
  for (const v1::ToolGrant& tool : policy.tools()) {
    const bool bare = std::ranges::all_of(
        tool.name(), [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; });
    text += Cat("\n[tools.", bare ? tool.name() : String(tool.name()), "]\n",
                "action = ", String(ActionWord(tool.action())), "\n");
    if (!tool.note().empty()) text += Cat("note = ", String(tool.note()), "\n");
    text += FormatList("secrets", tool.secrets()) + FormatRules(tool.network(), "host", "network.");
  }
  return text;
}

}  // namespace snapvm::policy
