#include "policy/request_rules.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/request_forms.h"

namespace snapvm::policy {
namespace {

// No rule can spell it.
constexpr char kOtherSegment[] = "\n";

// Whether they agree as far as both go. A `strict` "*" stands only for what is one segment to every
// server.
bool PrefixMatches(const RequestRule::Pattern& pattern, const std::vector<std::string>& path,
                   bool strict) {
  for (size_t i = 0; i < std::min(pattern.size(), path.size()); ++i) {
    const std::optional<std::string>& wanted = pattern[i];
    if (wanted ? *wanted != path[i] : strict && LenientSegments(path[i]).size() != 1) return false;
  }
  return true;
}

bool Fits(const RequestRule::Pattern& pattern, bool open, const std::vector<std::string>& path,
          bool strict) {
  return (open ? path.size() >= pattern.size() : path.size() == pattern.size()) &&
         PrefixMatches(pattern, path, strict);
}

Target Below(Target target, const std::string& segment) {
  target.path += "/" + (segment == kOtherSegment ? "*" : PercentEncoded(segment));
  target.segments.push_back(segment);
  for (std::string& part : LenientSegments(segment)) target.loose.push_back(std::move(part));
  return target;
}

Status ForEachTarget(const RequestRules& rules, const Target& target,
                     const std::function<Status(Target)>& take) {
  RequestRules left;  // Those that spell out this path, or one below it.
  std::set<std::string> parameters;
  std::set<std::string> next;
  for (const RequestRule* rule : rules) {
    const auto follow = [&](const RequestRule::Pattern& pattern,
                            const std::vector<std::string>& path) {
      if (pattern.size() < path.size() || !PrefixMatches(pattern, path, /*strict=*/false))
        return false;
      next.insert(kOtherSegment);
      if (pattern.size() > path.size()) {
        next.insert(pattern[path.size()].value_or(kOtherSegment));
      } else if (!rule->parameter().empty()) {
        parameters.insert(rule->parameter());
      }
      return true;
    };
    const bool as_written = follow(rule->segments(), target.segments);
    const bool loosely =
        rule->rule().action() != v1::ACTION_ALLOW && follow(rule->loose(), target.loose);
    if (as_written || loosely) left.push_back(rule);
  }
  RETURN_IF_ERROR(take(target));
  for (const std::string& parameter : parameters) {
    Target asked = target;
    const size_t equals = parameter.find('=');
    asked.query = Cat("?", PercentEncoded(parameter.substr(0, equals)), "=",
                      PercentEncoded(parameter.substr(equals + 1)));
    RETURN_IF_ERROR(take(asked));
    asked.query += "&*";
    RETURN_IF_ERROR(take(asked));
  }
  for (const std::string& segment : next) {
    RETURN_IF_ERROR(ForEachTarget(left, Below(target, segment), take));
  }
  return OkStatus();
}

}  // namespace

RequestRule::RequestRule(const v1::NetworkRule& rule)
    : rule_(&rule), host_(HostOf(rule)), ports_(PortsOf(rule)) {
  const std::string_view text = rule.path();
  std::string_view path = text.substr(0, text.find('?'));
  if (path.size() < text.size()) parameter_ = PercentDecoded(text.substr(path.size() + 1));
  open_ = path.ends_with("/*");
  if (open_) path.remove_suffix(2);
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(path), '/', absl::SkipEmpty())) {
    if (piece == "*") {
      segments_.emplace_back();
      loose_.emplace_back();
      continue;
    }
    const std::string segment = PercentDecoded(ToStd(piece));
    segments_.emplace_back(segment);
    for (std::string& part : LenientSegments(segment)) loose_.emplace_back(std::move(part));
  }
}

bool RequestRule::HasPort(uint32_t port) const {
  return std::ranges::any_of(
      ports_, [port](const Ports& ports) { return ports.first <= port && port <= ports.last; });
}

bool RequestRule::Matches(const Request& request) const {
  const Target& target = request.target;
  if (!Fits(segments_, open_, target.segments, /*strict=*/true) || !HasMethod(request.method))
    return false;
  if (parameter_.empty()) return true;
  const std::vector<std::string_view> given = ParametersOf(target.query);
  return given.size() == 1 && PercentDecoded(given[0]) == parameter_;
}

bool RequestRule::MatchesLeniently(const Request& request) const {
  const Target& target = request.target;
  if (!Fits(segments_, open_, target.segments, /*strict=*/false) &&
      !Fits(loose_, open_, target.loose, /*strict=*/false)) {
    return false;
  }
  // Servers answer these two with their code for a GET.
  const bool as_get = request.method == "HEAD" || request.method == kWebSocket;
  if (!HasMethod(request.method) && !(as_get && HasMethod("GET"))) return false;
  return parameter_.empty() ||
         std::ranges::any_of(ParametersOf(target.query), [&](std::string_view each) {
           return absl::EqualsIgnoreCase(PercentDecoded(each), parameter_);
         });
}

bool RequestRule::HasMethod(const std::string& method) const {
  const bool writes = std::ranges::find(kReadMethods, method) == std::end(kReadMethods);
  const auto& methods = rule_->methods();
  return methods.empty() || std::any_of(methods.begin(), methods.end(), [&](const auto& each) {
           return each == method || (each == kWriteMethods && writes);
         });
}

bool RequestRule::Outranks(const RequestRule& other) const {
  const auto rank = [](const RequestRule& it) {
    const auto& methods = it.rule_->methods();
    const bool all_writes = std::count(methods.begin(), methods.end(), kWriteMethods) > 0;
    const auto spelt =
        std::ranges::count_if(it.segments_, [](const auto& s) { return s.has_value(); });
    return std::tuple(it.rule_->action() == v1::ACTION_DENY, it.host_.is_single(),
                      it.host_.text.size(), spelt, it.segments_.size(), !it.open_,
                      !it.parameter_.empty(), !methods.empty(), !all_writes,
                      it.rule_->action() == v1::ACTION_ASK);
  };
  return rank(*this) > rank(other);
}

const v1::NetworkRule* DecideRequest(const RequestRules& rules, const v1::NetworkRule* plain,
                                     const Request& request) {
  if (plain != nullptr && plain->action() == v1::ACTION_DENY) return plain;
  const RequestRule* best = nullptr;
  const auto weigh = [&best](const RequestRule* rule) {
    if (best == nullptr || rule->Outranks(*best)) best = rule;
  };
  for (const RequestRule* rule : rules) {
    if (rule->Matches(request)) weigh(rule);
  }
  const bool granted = best != nullptr || plain != nullptr;
  for (const RequestRule* rule : rules) {
    const v1::Action action = rule->rule().action();
    const bool holds_back = action == v1::ACTION_DENY || (action == v1::ACTION_ASK && granted);
    if (holds_back && rule->MatchesLeniently(request)) weigh(rule);
  }
  return best != nullptr ? &best->rule() : plain;
}

Status ForEachExample(const RequestRules& rules,
                      const std::function<Status(const Request&)>& take) {
  std::set<std::string> methods = {"POST", kWebSocket, "other"};
  for (const std::string_view method : kReadMethods) methods.emplace(method);
  for (const RequestRule* rule : rules) {
    methods.insert(rule->rule().methods().begin(), rule->rule().methods().end());
  }
  methods.erase(kWriteMethods);
  return ForEachTarget(rules, {}, [&](Target target) {
    Request request{.target = std::move(target)};
    if (request.target.path.empty()) request.target.path = "/";
    for (const std::string& method : methods) {
      request.method = method;
      RETURN_IF_ERROR(take(request));
    }
    return OkStatus();
  });
}

}  // namespace snapvm::policy
