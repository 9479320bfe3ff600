#include "clients/cli/run/profile.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/toml.h"
#include "base/toml_depth.h"
#include "base/units.h"
#include "policy/file.h"
#include "policy/policy.h"
#include "policy/rule.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxDownloads = 16;

bool HasOnly(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

bool IsVariableName(std::string_view text) {
  return HasOnly(text, "_") && !absl::ascii_isdigit(text[0]);
}

// "[@SCOPE/]NAME@VERSION". npm would take more, such as a repository or a directory to build.
bool IsNpmPackage(std::string_view text) {
  if (text.starts_with('@')) {
    const size_t slash = text.find('/');
    if (slash == std::string_view::npos || !HasOnly(text.substr(1, slash - 1), "._-")) return false;
    text.remove_prefix(slash + 1);
  }
  const size_t at = text.find('@');
  return at != std::string_view::npos && HasOnly(text.substr(0, at), "._-") &&
         HasOnly(text.substr(at + 1), ".+-") && absl::ascii_isalnum(text[0]) &&
         absl::ascii_isdigit(text[at + 1]);
}

StatusOr<toml::table> ParseToml(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError("it is in UTF-16; save it as UTF-8");
  }
  if (const std::optional<size_t> line = TooDeepTomlLine(text)) {
    return absl::InvalidArgumentError(Cat("line ", *line, ": its keys have too many dots"));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(
        Cat("line ", error.source().begin.line, ": ", Printable(error.description())));
  }
}

// Lays one file over a profile. It goes on past an error, and keeps the first.
class ProfileReader {
 public:
  ProfileReader(Profile& profile, std::string endpoint)
      : profile_(profile), endpoint_(std::move(endpoint)) {}

  Status Read(const toml::table& file) {
    CheckKeys(file,
              {"version", "extends", "command", "endpoint", "endpoint_variable", "memory", "disk",
               "cpus", "secrets", "environment", "policy", "expected_refusals", "image"});
    if (const toml::node* version = file.get("version");
        version != nullptr && version->value_exact<int64_t>() != 1) {
      Fail(*version, "this release reads only version = 1, without quotes");
    }
    toml::table base;
    if (const std::string name = Text(file, "extends"); !name.empty()) {
      if (BuiltInProfile(name).empty()) Fail(file["extends"], "extends must be a built-in profile");
      ASSIGN_OR_RETURN(base, ParseToml(BuiltInProfile(name)));
    }
    RETURN_IF_ERROR(ChooseEndpoint(base, file));
    Add(base);
    Add(file);
    RETURN_IF_ERROR(status_);
    if (profile_.command.empty()) return absl::InvalidArgumentError("it has no command");
    if (!profile_.secrets.empty() && profile_.endpoint.host.empty()) {
      return absl::InvalidArgumentError("it has secrets, and no endpoint to send them to");
    }
    ASSIGN_OR_RETURN(profile_.policy, policy::Normalised(std::move(profile_.policy)));
    return OkStatus();
  }

 private:
  void Fail(const toml::node& node, std::string_view what) {
    status_.Update(absl::InvalidArgumentError(Cat("line ", node.source().begin.line, ": ", what)));
  }
  void Fail(toml::node_view<const toml::node> node, std::string_view what) {
    Fail(*node.node(), what);
  }

  void CheckKeys(const toml::table& table, std::initializer_list<absl::string_view> known) {
    for (const auto& [key, node] : table) {
      if (std::ranges::count(known, ToAbsl(key.str())) > 0) continue;
      Fail(node, Cat(Quoted(key.str()), " is not a key here (", absl::StrJoin(known, ", "), ")"));
    }
  }

  std::string Text(const toml::node& node, std::string_view key) {
    if (!node.is_string()) Fail(node, Cat(Printable(key), " must be text in quotes"));
    return node.value_or(std::string());
  }
  std::string Text(const toml::table& table, const char* key) {
    return table.contains(key) ? Text(*table.get(key), std::string_view(key)) : "";
  }

  // Each gives an empty one if the key is missing, or of another type.
  const toml::table& Table(const toml::node* node, std::string_view key) {
    if (node != nullptr && !node->is_table()) Fail(*node, Cat(key, " must be a table"));
    return node != nullptr && node->is_table() ? *node->as_table() : no_table_;
  }
  const toml::array& List(const toml::node* node, std::string_view key) {
    if (node != nullptr && !node->is_array()) Fail(*node, Cat(key, " must be a list, in [ ]"));
    return node != nullptr && node->is_array() ? *node->as_array() : no_list_;
  }

  std::string WithEndpoint(const toml::node& node, const std::string& text) {
    if (profile_.endpoint.text.empty() && absl::StrContains(text, "{endpoint}")) {
      Fail(node, "{endpoint} is used, and the profile has no endpoint");
    }
    return absl::StrReplaceAll(text, {{"{endpoint}", profile_.endpoint.text}});
  }

  // The caller's, else that of the nearest file, whose variable comes before its own value.
  Status ChooseEndpoint(const toml::table& base, const toml::table& file) {
    std::string text;
    std::string source;
    std::string own;
    for (const toml::table* table : {&base, &file}) {
      if (table->contains("endpoint")) {
        text = own = Text(*table, "endpoint");
        source = "endpoint";
      }
      const std::string variable = Text(*table, "endpoint_variable");
      if (const char* value = std::getenv(variable.c_str()); value != nullptr && *value != '\0') {
        text = value;
        source = "$" + Printable(variable);
      }
    }
    if (!endpoint_.empty()) {
      text = endpoint_;
      source = "--endpoint";
    }
    if (source.empty() || !status_.ok()) return status_;
    StatusOr<ModelEndpoint> endpoint = ModelEndpoint::Parse(text);
    RETURN_IF_ERROR(Annotate(endpoint.status(), source));
    profile_.endpoint = *std::move(endpoint);
    profile_.own_endpoint =
        ModelEndpoint::Parse(own).value_or(ModelEndpoint()).host == profile_.endpoint.host;
    return OkStatus();
  }

  void Add(const toml::table& file) {
    if (file.contains("command")) profile_.command.clear();
    for (const toml::node& word : List(file.get("command"), "command")) {
      profile_.command.push_back(WithEndpoint(word, Text(word, "each word of command")));
    }
    AddMachine(file);
    if (file.contains("secrets")) profile_.secrets.clear();
    for (const toml::node& node : List(file.get("secrets"), "secrets")) {
      const toml::table& secret = Table(&node, "each of secrets");
      CheckKeys(secret, {"name", "prefix"});
      profile_.secrets.push_back({Text(secret, "name"), Text(secret, "prefix")});
      if (!IsVariableName(profile_.secrets.back().name)) {
        Fail(node, "a secret needs a name, of ASCII letters, digits and '_'");
      }
    }
    for (const auto& [key, node] : Table(file.get("environment"), "environment")) {
      if (!IsVariableName(key.str())) Fail(node, Quoted(key.str()) + " is not a variable's name");
      profile_.environment.push_back(
          Cat(key.str(), "=", WithEndpoint(node, Text(node, key.str()))));
    }
    AddPolicy(Table(file.get("policy"), "policy"));
    for (const toml::node& host : List(file.get("expected_refusals"), "expected_refusals")) {
      profile_.expected_refusals.insert(absl::AsciiStrToLower(Text(host, "a host")));
    }
    AddImage(Table(file.get("image"), "image"));
  }

  void AddMachine(const toml::table& file) {
    const auto size = [&](const char* key, uint64_t otherwise) -> uint64_t {
      if (!file.contains(key)) return otherwise;
      const uint64_t bytes = ParseSize(Text(file, key)).value_or(0);
      if (bytes < kMiB) Fail(file[key], Cat(key, " must be a size, such as \"4G\""));
      return (bytes + kMiB - 1) / kMiB * kMiB;
    };
    v1::Machine& machine = profile_.machine;
    machine.set_memory_bytes(size("memory", machine.memory_bytes()));
    machine.set_disk_bytes(size("disk", machine.disk_bytes()));
    if (!file.contains("cpus")) return;
    const int64_t cpus = file["cpus"].value_exact<int64_t>().value_or(0);
    if (cpus < 1 || cpus > UINT32_MAX)
      Fail(file["cpus"], "cpus must be a number from 1, without quotes");
    machine.set_cpus(cpus);
  }

  void AddPolicy(const toml::table& table) {
    if (table.empty()) return;
    std::ostringstream text;
    text << table;
    const StatusOr<v1::Policy> more =
        policy::ParsePolicyFile(WithEndpoint(table, text.str()), "[policy], written out alone");
    if (!more.ok()) return Fail(table, ToStd(more.status().message()));
    profile_.policy.MergeFrom(*more);
  }

  void AddImage(const toml::table& table) {
    ImageRecipe& image = profile_.image;
    CheckKeys(table, {"from", "allow", "install", "downloads"});
    if (table.contains("from")) image.from = Text(table, "from");
    for (const toml::node& node : List(table.get("allow"), "allow")) {
      const auto rules = policy::ParseNetworkRules(v1::ACTION_ALLOW, Text(node, "a rule"));
      if (!rules.ok()) return Fail(node, ToStd(rules.status().message()));
      image.policy.mutable_network()->Add(rules->begin(), rules->end());
    }
    // In a subshell, so that each script begins among the downloads.
    if (table.contains("install")) image.install += Cat("(\n:\n", Text(table, "install"), "\n)\n");
    for (const toml::node& node : List(table.get("downloads"), "downloads")) {
      AddDownload(Table(&node, "each of downloads"));
    }
    if (image.install.empty() && !image.downloads.empty()) {
      Fail(table, "the image has downloads, and no install script");
    }
  }

  void AddDownload(const toml::table& table) {
    CheckKeys(table, {"file", "url", "npm", "sha256"});
    const Download download{Text(table, "file"), Text(table, "url"), Text(table, "npm"),
                            absl::AsciiStrToLower(Text(table, "sha256"))};
    if (!HasOnly(download.file, "._-") || !absl::ascii_isalnum(download.file[0])) {
      Fail(table, "a download needs a file, of letters, digits, '.', '_' and '-'");
    }
    if (download.sha256.size() != 64 ||
        !std::ranges::all_of(download.sha256, absl::ascii_isxdigit)) {
      Fail(table, "a download needs its sha256, of 64 hexadecimal digits");
    }
    const bool is_url = download.url.starts_with("https://") || download.url.starts_with("http://");
    const bool is_npm = IsNpmPackage(download.npm);
    if (!(is_url && download.npm.empty()) && !(is_npm && download.url.empty())) {
      Fail(table, R"(a download needs either url = "https://..." or npm = "NAME@VERSION")");
    }
    std::vector<Download>& downloads = profile_.image.downloads;
    std::erase_if(downloads, [&](const Download& each) { return each.file == download.file; });
    downloads.push_back(download);
    if (downloads.size() > kMaxDownloads) Fail(table, Cat("at most ", kMaxDownloads, " downloads"));
  }

  Profile& profile_;
  const std::string endpoint_;
  const toml::table no_table_;
  const toml::array no_list_;
  Status status_;
};

}  // namespace

StatusOr<ModelEndpoint> ModelEndpoint::Parse(std::string_view text) {
  std::string_view rest = ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (absl::StartsWithIgnoreCase(ToAbsl(rest), "https://")) rest.remove_prefix(8);
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const std::string_view path = rest.substr(std::min(rest.find('/'), rest.size()));
  const std::string authority = absl::AsciiStrToLower(ToAbsl(rest.substr(0, rest.find('/'))));
  const size_t colon = authority.find(':');
  const std::string name = authority.substr(0, colon);
  uint32_t port = 443;
  const bool has_port = colon != std::string::npos;
  if (!HasOnly(name, ".-") || (!path.empty() && !HasOnly(path, "/._-~")) ||
      (has_port && !absl::SimpleAtoi(authority.substr(colon + 1), &port)) || port == 0 ||
      port > policy::kMaxPort) {
    // It is not quoted, since a URL can hold a password.
    return absl::InvalidArgumentError(
        "an endpoint is written [https://]HOST[:PORT][/PATH]; a key is sent only over HTTPS");
  }
  return ModelEndpoint{Cat(name, ":", port), Cat(name, port == 443 ? "" : Cat(":", port), path)};
}

StatusOr<Profile> ParseProfile(const std::string& name, std::string_view text,
                               const std::string& file_name, const std::string& endpoint) {
  Profile profile{.name = name};
  const StatusOr<toml::table> file = ParseToml(text);
  RETURN_IF_ERROR(Annotate(file.ok() ? ProfileReader(profile, endpoint).Read(*file) : file.status(),
                           Printable(file_name)));
  return profile;
}

}  // namespace snapvm::cli
