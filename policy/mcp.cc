#include "policy/mcp.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "policy/invalid.h"
#include "policy/policy.h"
#include "policy/presets.h"
#include "policy/rule.h"

namespace snapvm::policy {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kPrefix = "snapvm/";
constexpr char kHostsKey[] = "snapvm/hosts";
constexpr char kCapabilitiesKey[] = "snapvm/capabilities";

// Null if `object` has no such member, or is no object.
const Json& Member(const Json& object, const char* key) {
  static const Json& null = *new Json();
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

StatusOr<std::vector<std::string>> Strings(const Json& meta, const char* key) {
  const Json& list = Member(meta, key);
  if (list.is_null()) return std::vector<std::string>();
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_string)) {
    return Invalid(Cat(key, " must be a list of strings"));
  }
  return list.get<std::vector<std::string>>();
}

// Whoever wrote the manifest is not trusted to open the whole internet, or the host's own network.
bool NeedsApprover(const Host& host) {
  if (host.range) return GuardedBlockOf(*host.range) != nullptr || !host.is_single();
  return !host.is_single() && std::ranges::count(host.text, '.') < 2;
}

Status Grant(std::string_view host, v1::ToolGrant& tool, std::vector<std::string>& remarks) {
  ASSIGN_OR_RETURN(std::vector<v1::NetworkRule> rules, ParseNetworkRules(v1::ACTION_ALLOW, host));
  for (v1::NetworkRule& rule : rules) {
    if (NeedsApprover(HostOf(rule))) {
      rule.set_action(v1::ACTION_ASK);
      remarks.push_back(Cat("tool ", tool.name(), " wants ", Subject(rule),
                            ", which is wide or private, so each connection is asked about"));
    }
    tool.mutable_network()->Add(std::move(rule));
  }
  return OkStatus();
}

Status ReadDeclarations(const Json& entry, v1::ToolGrant& tool, std::vector<std::string>& remarks) {
  const Json& meta = Member(entry, "_meta");
  if (!meta.is_null() && !meta.is_object()) return Invalid("_meta must be an object");
  for (const auto& item : meta.items()) {
    const std::string& key = item.key();
    if (absl::AsciiStrToLower(key).starts_with(kPrefix) && key != kHostsKey &&
        key != kCapabilitiesKey) {
      return Invalid(Cat(Quoted(key), " is not known; use ", kHostsKey, " or ", kCapabilitiesKey));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> hosts, Strings(meta, kHostsKey));
  for (const std::string& host : hosts) RETURN_IF_ERROR(Grant(host, tool, remarks));

  ASSIGN_OR_RETURN(const std::vector<std::string> capabilities, Strings(meta, kCapabilitiesKey));
  for (const std::string& given : capabilities) {
    const std::string capability = absl::AsciiStrToLower(SingleSpaced(given));
    if (capability == "destructive") {
      tool.set_action(v1::ACTION_ASK);
    } else if (capability == "any-host") {
      RETURN_IF_ERROR(Grant("*", tool, remarks));
    } else if (std::ranges::count(Presets(), capability, &Preset::name) > 0) {
      RETURN_IF_ERROR(Grant("@" + capability, tool, remarks));
    } else {
      return Invalid(Cat(Quoted(given), " is not a capability; use destructive, any-host, or a ",
                         "name from 'snapctl policy presets'"));
    }
  }

  // The standard hints can only narrow what was declared.
  const Json& hints = Member(entry, "annotations");
  if (Member(hints, "destructiveHint") == true && Member(hints, "readOnlyHint") != true) {
    tool.set_action(v1::ACTION_ASK);
  }
  if (Member(hints, "openWorldHint") == true && tool.network().empty()) {
    remarks.push_back(Cat("tool ", tool.name(), " says that it reaches the outside, but declares ",
                          "no hosts, so it gets no network"));
  }
  return OkStatus();
}

StatusOr<Json> ParseJson(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return Invalid("it is saved as UTF-16; save it as UTF-8");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return Invalid(Cat("this is not JSON: ", Printable(what.substr(what.find(' ') + 1), 300)));
  }
}

}  // namespace

StatusOr<DerivedPolicy> PolicyFromMcp(std::string_view manifest) {
  ASSIGN_OR_RETURN(const Json document, ParseJson(manifest));
  const Json& result = document.contains("result") ? Member(document, "result") : document;
  const Json& tools = Member(result, "tools");
  if (!tools.is_array()) {
    return Invalid("it has no list of \"tools\"; give the result of the MCP request tools/list");
  }
  DerivedPolicy derived;
  for (const Json& entry : tools) {
    const Json& name = Member(entry, "name");
    if (!name.is_string()) {
      return Invalid(Cat("tool number ", derived.policy.tools_size() + 1, " has no \"name\""));
    }
    v1::ToolGrant& tool = *derived.policy.add_tools();
    tool.set_name(name.get<std::string>());
    tool.set_action(v1::ACTION_ALLOW);
    RETURN_IF_ERROR(Normalise(tool));
    RETURN_IF_ERROR(
        Annotate(ReadDeclarations(entry, tool, derived.remarks), Cat("tool ", tool.name())));
  }
  if (Member(result, "nextCursor").is_string()) {
    derived.remarks.emplace_back("this is one page of a longer list; the other tools get nothing");
  }
  ASSIGN_OR_RETURN(derived.policy, Normalised(std::move(derived.policy)));
  return derived;
}

}  // namespace snapvm::policy
