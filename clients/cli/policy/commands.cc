// snapctl policy: reading, changing and drafting policies.
#include "clients/cli/commands.h"

#include "base/text.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/policy/flags.h"
#include "policy/mcp.h"
#include "policy/presets.h"
#include "policy/rule.h"
#include "snapvm/policy.h"

namespace snapvm::cli {
namespace {

Status Show(Context& context) {
  ASSIGN_OR_RETURN(const v1::GetPolicyResponse response,
                   PolicyClient(context.client()).GetPolicy(context.operand(0)));
  std::string text = FormatPolicy(response.policy());
  if (!response.decisions().empty()) text += "\n# Decided for the rest of this session:\n";
  for (const v1::Approval& decision : response.decisions()) {
    text += Printable(Cat("#   ", Words(v1::Approval::State_Name(decision.state())), " by ",
                          decision.decider(), ": ", decision.subject()));
    text += "\n";
  }
  return context.PrintResult(response, text);
}

Status Send(Context& context, v1::SetPolicyRequest request) {
  request.set_session(context.operand(0));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const v1::SetPolicyResponse response,
                   PolicyClient(context.client()).SetPolicy(std::move(request)));
  return context.PrintResult(response, "");
}

Status Set(Context& context) {
  Arguments arguments = context;
  if (context.operands().size() > 1) {
    if (context.Has("policy")) return UsageError("policy set: give FILE or --policy, not both");
    arguments.AddOption("policy", context.operand(1));
  }
  ASSIGN_OR_RETURN(const std::optional<v1::Policy> given, ReadPolicyOptions(arguments));
  if (given.has_value() == context.Has("none")) {
    return UsageError("policy set: give a FILE or rules such as --allow, or else --none");
  }
  v1::SetPolicyRequest request;
  *request.mutable_policy() = given.value_or(v1::Policy());
  return Send(context, std::move(request));
}

Status Add(Context& context, v1::Action action) {
  const std::string command = "policy " + policy::ActionWord(action);
  v1::SetPolicyRequest request;
  v1::Policy& additions = *request.mutable_additions();
  RETURN_IF_ERROR(AddHostRules(
      command, action, {context.operands().begin() + 1, context.operands().end()}, additions));
  for (const std::string& pattern : context.Values("command")) {
    v1::CommandRule& rule = *additions.add_commands();
    rule.set_action(action);
    rule.set_pattern(pattern);
  }
  for (const std::string& path : context.Values("write")) {
    v1::WriteRule& rule = *additions.add_writes();
    rule.set_action(action);
    rule.set_path(path);
  }
  RETURN_IF_ERROR(AddRequestOptions(context, additions));
  if (additions.ByteSizeLong() == 0) {
    return UsageError(Cat(command, ": give a RULE, or an option such as --command or --write"));
  }
  return Send(context, std::move(request));
}

Status Check(Context& context) {
  ASSIGN_OR_RETURN(const v1::Policy checked, ReadPolicyFile(context.operand(0)));
  return context.PrintResult(checked, FormatPolicy(checked));
}

Status Suggest(Context& context) {
  v1::SuggestPolicyRequest request;
  request.set_session(context.operand(0));
  request.set_include_refused(context.Has("refused"));
  ASSIGN_OR_RETURN(const v1::SuggestPolicyResponse response,
                   PolicyClient(context.client()).SuggestPolicy(request));
  std::string text = FormatPolicy(response.policy());
  if (!response.refused().empty()) text += "\n# Tried, refused, and not granted above:\n";
  for (const v1::NetworkRule& rule : response.refused()) {
    const std::string note = rule.note().empty() ? "" : Cat(" (", rule.note(), ")");
    text += Printable(Cat("#   ", policy::Subject(rule), note)) + "\n";
  }
  if (response.incomplete())
    PrintNotice("the session tried too many hosts; the later ones are left out");
  return context.PrintResult(response, text);
}

Status FromMcp(Context& context) {
  ASSIGN_OR_RETURN(const std::string manifest, ReadDocument(context.operand(0)));
  const StatusOr<policy::DerivedPolicy> derived = policy::PolicyFromMcp(manifest);
  RETURN_IF_ERROR(Annotate(derived.status(),
                           context.operand(0) == "-" ? "standard input" : context.operand(0)));
  for (const std::string& remark : derived->remarks) PrintNotice(remark);
  return context.PrintResult(derived->policy, FormatPolicy(derived->policy));
}

Status ListPresets(Context& context) {
  Table table({"PRESET", "FOR", "HOSTS"});
  v1::Policy all;
  for (const policy::Preset& preset : policy::Presets()) {
    ASSIGN_OR_RETURN(const auto rules, policy::PresetRules(v1::ACTION_ALLOW, preset.name));
    all.mutable_network()->Add(rules.begin(), rules.end());
    for (const v1::NetworkRule& rule : rules) {
      const bool first = &rule == rules.data();
      table.AddRow({first ? rule.note() : "", first ? preset.purpose : "", policy::Subject(rule)});
    }
  }
  return context.PrintResult(all, table.Render());
}

Command AddCommand(v1::Action action, std::string summary, std::string details,
                   std::vector<std::string> examples) {
  std::vector<Option> options = {
      {"command", "PATTERN", "command lines, with * for any text", 0, true},
      {"write", "PATH", "changes to this file or directory through the API", 0, true}};
  if (action == v1::ACTION_ALLOW) std::ranges::move(RequestOptions(), std::back_inserter(options));
  options.insert(options.end(), {LabelOption(), RequestIdOption()});
  return {
      .name = "policy " + policy::ActionWord(action),
      .operands = "SESSION [RULE...]",
      .summary = std::move(summary),
      .details =
          "A RULE on connections is a HOST: a name, *.suffix, an address, a range or @preset, "
          "with :PORT, :FIRST-LAST or :* if need be. One on requests is 'METHOD,... HOST/PATH', "
          "with * for a segment or for all below, or else read:HOST[/PATH], write:HOST[/PATH], "
          "inspect:HOST[/PATH], fetch:HOST/REPOSITORY or push:HOST/REPOSITORY. A rule takes the "
          "place of any that is written the same way. " +
          std::move(details),
      .options = std::move(options),
      .examples = std::move(examples),
      .run = [action](Context& context) { return Add(context, action); }};
}

}  // namespace

void AddPolicyCommands(Commands& commands) {
  commands.push_back(
      {.name = "policy", .summary = "shows, changes and drafts what sessions may do"});
  commands.push_back({.name = "policy show",
                      .operands = "SESSION",
                      .summary = "prints a session's policy, as a file that 'policy set' reads",
                      .examples = {"snapctl policy show work > work.toml"},
                      .run = Show});
  commands.push_back(
      {.name = "policy set",
       .operands = "SESSION [FILE]",
       .summary = "replaces a session's policy, as a step",
       .details = "FILE is TOML; - is stdin. Returns once the connections that are no "
                  "longer allowed are cut. An agent may only narrow a policy.",
       .options = WithPolicyOptions({{"none", "", "the empty policy: no network, and no rules"},
                                     LabelOption(),
                                     RequestIdOption()}),
       .examples = {"snapctl policy set work work.toml", "snapctl policy set work --none"},
       .run = Set});
  commands.push_back(AddCommand(v1::ACTION_ALLOW, "adds rules that let something through",
                                "Without a port, they are for 80 and 443.",
                                {"snapctl policy allow work @pypi example.com github.com:22",
                                 "snapctl policy allow work fetch:github.com/git/git 'GET "
                                 "api.github.com/repos/*/*/issues'"}));
  commands.push_back(AddCommand(v1::ACTION_ASK, "adds rules that wait for an approver",
                                "Without a port, they are for 80 and 443.",
                                {"snapctl policy ask work '*' --command 'git push*'",
                                 "snapctl policy ask work write:api.example.com"}));
  commands.push_back(
      AddCommand(v1::ACTION_DENY, "adds rules that refuse, whatever others say",
                 "Without a port, those on connections are for all. Open connections are cut.",
                 {"snapctl policy deny work '*.example.com' --write /etc"}));
  commands.push_back({.name = "policy check",
                      .operands = "FILE",
                      .summary = "checks a policy file, and prints it as a session would have it",
                      .details = "Needs no daemon.",
                      .examples = {"snapctl policy check work.toml"},
                      .run = Check});
  commands.push_back(
      {.name = "policy suggest",
       .operands = "SESSION",
       .summary = "drafts the least policy for what a session did",
       .details = "Read it before you use it: the guest chose where to connect.",
       .options = {{"refused", "", "also grants what was refused for want of a rule"}},
       .examples = {"snapctl policy suggest trial > least.toml"},
       .run = Suggest});
  commands.push_back(
      {.name = "policy from-mcp",
       .operands = "MANIFEST",
       .summary = "drafts the least policy for the tools of an MCP server",
       .details =
           "MANIFEST is the JSON result of tools/list. Each tool gets what it declares under "
           "snapvm/hosts and snapvm/capabilities in its _meta, and nothing else. Needs no "
           "daemon.",
       .examples = {"snapctl policy from-mcp tools.json > tools.toml"},
       .run = FromMcp});
  commands.push_back({.name = "policy presets",
                      .summary = "lists the presets for package registries and git hosts",
                      .examples = {"snapctl policy presets"},
                      .run = ListPresets});
}

}  // namespace snapvm::cli
