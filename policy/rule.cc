#include "policy/rule.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/invalid.h"
#include "policy/presets.h"
#include "policy/request_forms.h"

namespace snapvm::policy {
namespace {

constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;
constexpr size_t kMaxNoteBytes = 200;
constexpr size_t kMaxPatternBytes = 1024;
constexpr size_t kMaxToolNameBytes = 128;

std::string_view Trimmed(std::string_view text) {
  return ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
}

Status CheckLine(std::string_view what, std::string_view text, size_t max_bytes) {
  if (text.size() > max_bytes) {
    return Invalid(Cat(what, " ", Quoted(text), " is longer than ", max_bytes, " bytes"));
  }
  if (Printable(text) == text) return OkStatus();
  return Invalid(Cat(what, " ", Quoted(text), " has a character that cannot be printed"));
}

// A field from a newer release may narrow its rule, so it must not be dropped.
Status CheckKnown(const google::protobuf::Message& message) {
  if (message.GetReflection()->GetUnknownFields(message).empty()) return OkStatus();
  return Invalid("a rule has a field that this release does not know; upgrade the daemon");
}

template <typename Rule>
Status CheckCommonFields(const Rule& rule) {
  RETURN_IF_ERROR(CheckKnown(rule));
  if (rule.action() == v1::ACTION_UNSPECIFIED || !v1::Action_IsValid(rule.action())) {
    return Invalid("a rule's action must be allow, ask or deny");
  }
  return CheckLine("the note", rule.note(), kMaxNoteBytes);
}

// Empty if `name` is fine.
std::string_view FaultOfName(std::string_view name) {
  if (name.size() > kMaxNameBytes) return "a name has at most 253 characters";
  for (const char c : name) {
    if (c == '*') return "'*' stands alone or at the start, as in *.example.com";
    if (static_cast<unsigned char>(c) >= 0x80) return "write a name in ASCII, in its xn-- form";
    if (c == '/') return "a path needs a method or a short form before it, as in read:HOST/PATH";
    if (!absl::ascii_isalnum(c) && c != '-' && c != '_' && c != '.') {
      return "write one name, *.suffix, address or range, with no path or spaces";
    }
  }
  const std::vector<absl::string_view> labels = absl::StrSplit(ToAbsl(name), '.');
  for (const absl::string_view label : labels) {
    if (label.empty() || label.size() > kMaxLabelBytes) {
      return "each part of a name has 1 to 63 characters";
    }
  }
  // Resolvers read 127.1 and 0x7f000001 as addresses.
  const std::string_view last = ToStd(labels.back());
  if (std::ranges::all_of(last, absl::ascii_isdigit) || last.starts_with("0x")) {
    return "an address has four numbers from 0 to 255, with no leading zeros";
  }
  return "";
}

std::optional<uint32_t> ParsePort(std::string_view text) {
  text = Trimmed(text);
  uint32_t port = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, port);
  if (error != std::errc() || rest != end || port < 1 || port > kMaxPort) return std::nullopt;
  return port;
}

Status NormalisePorts(v1::NetworkRule& rule) {
  if (rule.ports().empty()) return OkStatus();
  for (const v1::PortRange& range : rule.ports()) RETURN_IF_ERROR(CheckKnown(range));
  std::vector<Ports> given = PortsOf(rule);
  std::ranges::sort(given, {}, &Ports::first);
  std::vector<Ports> joined;
  for (const Ports& ports : given) {
    if (ports.first < 1 || ports.first > ports.last || ports.last > kMaxPort) {
      return Invalid(Cat("the ports of ", rule.host(), " must be from 1 to 65535, lowest first"));
    }
    if (joined.empty() || ports.first > joined.back().last) joined.push_back(ports);
    joined.back().last = std::max(joined.back().last, ports.last);
  }
  if (std::ssize(joined) > kMaxPortRangesInRule) {
    return Invalid(Cat("the rule for ", rule.host(), " has more than ", kMaxPortRangesInRule,
                       " ports; use ranges, such as 8000-8999"));
  }
  rule.clear_ports();
  for (const Ports& ports : joined) {
    v1::PortRange& range = *rule.add_ports();
    range.set_first(ports.first);
    if (ports.last != ports.first) range.set_last(ports.last);
  }
  return OkStatus();
}

std::string Bracketed(std::string_view host) {
  return host.find(':') == std::string_view::npos ? std::string(host) : Cat("[", host, "]");
}

std::string HostWithPorts(const v1::NetworkRule& rule) {
  if (rule.ports().empty()) return rule.host();
  std::vector<std::string> parts;
  for (const auto [first, last] : PortsOf(rule)) {
    const bool all = first == 1 && last == kMaxPort;
    parts.push_back(all ? "*" : first == last ? Cat(first) : Cat(first, "-", last));
  }
  return Cat(Bracketed(rule.host()), ":", absl::StrJoin(parts, ","));
}

}  // namespace

bool Host::Contains(const Host& other) const {
  if (range || other.range) return range && other.range && range->Contains(*other.range);
  return text == other.text || (text.starts_with('*') && other.text.ends_with(text.substr(1)));
}

StatusOr<Host> ParseHost(std::string_view text) {
  std::string name = absl::AsciiStrToLower(ToAbsl(Trimmed(text)));
  if (const std::optional<Range> range = Range::Parse(name)) return Host{range->Text(), range};
  if (name == "*") return Host{name};
  if (name.empty()) return Invalid("a rule has no host");
  if (const size_t slash = name.find('/');
      slash != std::string::npos && Range::Parse(name.substr(0, slash))) {
    return Invalid(Cat(Quoted(text), " is not a range; give its first address and the length of ",
                       "its prefix, as in 10.1.0.0/16"));
  }
  if (name.ends_with('.')) name.pop_back();
  const std::string_view fault =
      FaultOfName(std::string_view(name).substr(name.starts_with("*.") ? 2 : 0));
  if (!fault.empty()) return Invalid(Cat(Quoted(text), " is not a host; ", fault));
  return Host{name};
}

Status AddPorts(std::string_view text, v1::NetworkRule& rule) {
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(text), ',')) {
    const std::string_view part = Trimmed(ToStd(piece)) == "*" ? "1-65535" : ToStd(piece);
    const size_t dash = part.find('-');
    const std::optional<uint32_t> first = ParsePort(part.substr(0, dash));
    const std::optional<uint32_t> last =
        dash == std::string_view::npos ? first : ParsePort(part.substr(dash + 1));
    if (!first || !last || *first > *last) {
      return Invalid(Cat(Quoted(part), " is not a port; write a number from 1 to 65535, a range ",
                         "such as 8000-8999, or *"));
    }
    v1::PortRange& range = *rule.add_ports();
    range.set_first(*first);
    range.set_last(*last);
  }
  return OkStatus();
}

StatusOr<v1::NetworkRule> ParseHostAndPorts(v1::Action action, std::string_view text) {
  std::string_view host = text;
  std::string_view rest;
  if (const size_t close = text.find(']');
      text.starts_with('[') && close != std::string_view::npos) {
    host = text.substr(1, close - 1);
    rest = text.substr(close + 1);
  } else if (std::ranges::count(text, ':') == 1) {
    host = text.substr(0, text.find(':'));
    rest = text.substr(host.size());
  }
  v1::NetworkRule rule;
  rule.set_action(action);
  ASSIGN_OR_RETURN(const Host parsed, ParseHost(rest.empty() || rest[0] == ':' ? host : text));
  rule.set_host(parsed.text);
  if (!rest.empty()) RETURN_IF_ERROR(Annotate(AddPorts(rest.substr(1), rule), Quoted(text)));
  RETURN_IF_ERROR(Normalise(rule));
  return rule;
}

StatusOr<std::vector<v1::NetworkRule>> ParseNetworkRules(v1::Action action, std::string_view text) {
  text = Trimmed(text);
  if (text.starts_with('@')) return PresetRules(action, text.substr(1));
  if (IsRequestForm(text)) return ParseRequestRules(action, text);
  if (text.find("://") != std::string_view::npos) {
    return Invalid(Cat(Quoted(text), " is a URL; give only its host, as in example.com:443, or ",
                       "put a method or a short form before it, such as read: or fetch:"));
  }
  ASSIGN_OR_RETURN(v1::NetworkRule rule, ParseHostAndPorts(action, text));
  return std::vector{std::move(rule)};
}

Status Normalise(v1::NetworkRule& rule) {
  RETURN_IF_ERROR(CheckCommonFields(rule));
  ASSIGN_OR_RETURN(const Host host, ParseHost(rule.host()));
  rule.set_host(host.text);
  RETURN_IF_ERROR(NormaliseRequestFields(rule));
  return NormalisePorts(rule);
}

Status Normalise(v1::CommandRule& rule) {
  RETURN_IF_ERROR(CheckCommonFields(rule));
  rule.set_pattern(SingleSpaced(rule.pattern()));
  if (rule.pattern().empty()) return Invalid("a command rule has no pattern; '*' matches all");
  return CheckLine("the pattern", rule.pattern(), kMaxPatternBytes);
}

Status Normalise(v1::WriteRule& rule) {
  RETURN_IF_ERROR(CheckCommonFields(rule));
  const std::string_view path = Trimmed(rule.path());
  RETURN_IF_ERROR(CheckLine("the path", path, kMaxPatternBytes));
  if (!path.starts_with('/')) return Invalid(Cat("the path ", Quoted(path), " must begin with /"));
  if (path.find('*') != std::string_view::npos) {
    return Invalid(Cat("the path ", Quoted(path),
                       " has a '*'; name a file, or a directory for all ", "that is in it"));
  }
  rule.set_path(CleanPath(path));
  return OkStatus();
}

Status Normalise(v1::ToolGrant& tool) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:").find(c) != std::string_view::npos;
  };
  const std::string& name = tool.name();
  if (name.empty() || name.size() > kMaxToolNameBytes || !std::ranges::all_of(name, allowed)) {
    return Invalid(Cat(Quoted(name), " is not a tool's name; use 1 to ", kMaxToolNameBytes,
                       " letters, digits, '_', '-', '.', '/' and ':'"));
  }
  RETURN_IF_ERROR(NormaliseSecrets(*tool.mutable_secrets()));
  return CheckCommonFields(tool);
}

Host HostOf(const v1::NetworkRule& rule) { return {rule.host(), Range::Parse(rule.host())}; }

std::vector<Ports> PortsOf(const v1::NetworkRule& rule) {
  if (rule.ports().empty()) {
    if (rule.action() == v1::ACTION_DENY && !IsOnRequests(rule)) return {{1, kMaxPort}};
    return {{80, 80}, {443, 443}};
  }
  std::vector<Ports> all;
  for (const v1::PortRange& range : rule.ports()) {
    all.push_back({range.first(), range.last() == 0 ? range.first() : range.last()});
  }
  return all;
}

bool Covers(const v1::NetworkRule& outer, const v1::NetworkRule& inner) {
  if (!HostOf(outer).Contains(HostOf(inner))) return false;
  const std::vector<Ports> wide = PortsOf(outer);
  return std::ranges::all_of(PortsOf(inner), [&](const Ports& ports) {
    return std::ranges::any_of(wide, [&](const Ports& around) {
      return around.first <= ports.first && ports.last <= around.last;
    });
  });
}

std::string Subject(const v1::NetworkRule& rule) {
  if (!IsOnRequests(rule)) return HostWithPorts(rule);
  return Cat(rule.methods().empty() ? "ANY" : absl::StrJoin(rule.methods(), ","), " ",
             HostWithPorts(rule), rule.path());
}

std::string ActionWord(v1::Action action) {
  return action == v1::ACTION_ALLOW ? "allow" : action == v1::ACTION_ASK ? "ask" : "deny";
}

std::string HostAndPort(std::string_view host, uint32_t port) {
  return Cat(Bracketed(host), ":", port);
}

int Strictness(v1::Action action) {
  return action == v1::ACTION_ALLOW ? 0 : action == v1::ACTION_ASK ? 1 : 2;
}

std::string SingleSpaced(std::string_view text) {
  return absl::StrJoin(
      absl::StrSplit(ToAbsl(text), absl::ByAnyChar(" \t\r\n\f\v"), absl::SkipEmpty()), " ");
}

std::string CleanPath(std::string_view path) {
  std::vector<absl::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(ToAbsl(path), '/', absl::SkipEmpty())) {
    if (part == ".." && !parts.empty()) parts.pop_back();
    if (part != ".." && part != ".") parts.push_back(part);
  }
  return "/" + absl::StrJoin(parts, "/");
}

}  // namespace snapvm::policy
