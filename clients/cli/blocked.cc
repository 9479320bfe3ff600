#include "clients/cli/blocked.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "policy/address.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxLines = 5;

std::string Target(const v1::Connection& refused) {
  if (refused.has_request()) return Cat(refused.request().method(), " ", refused.request().url());
  return refused.port() == 0 ? refused.host() : Cat(refused.host(), ":", refused.port());
}

// The guest chose its text, so there is no advice unless that is safe to paste, and means no more
// than this request.
std::string RuleFor(const v1::HttpRequest& request, const std::string& session) {
  const std::string& method = request.method();
  const std::string rule = Cat(method, " ", request.url().substr(0, request.url().find('?')));
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view(" -._~/:%@+=").find(c) != std::string::npos;
  };
  const bool several = method == "ANY" || method == "READ" || method == "WRITE";
  if (several || rule.ends_with("...") || !std::ranges::all_of(rule, plain)) return "";
  return Cat("; to allow it: snapctl policy allow ", session, " '", rule, "'");
}

std::string Describe(const v1::Connection& refused, const std::string& session) {
  std::string line = refused.id() != 0 ? "cut off" : "blocked";
  // What the policy says of a refusal names its subject.
  if (!refused.detail().ends_with(" " + Target(refused))) line += " " + Target(refused);
  if (refused.repeats() > 0) line += Cat(" (", refused.repeats() + 1, " times)");
  line += ": " + refused.detail();
  // The session's own rules do not count while a tool runs.
  if (refused.refusal() != v1::Connection::NO_RULE || !refused.tools().empty()) return line;
  if (refused.has_request()) return line + RuleFor(refused.request(), session);
  // Clouds' libraries try these unasked, and an agent does what a message tells it to.
  const std::optional<policy::Range> address = policy::Range::Parse(refused.host());
  const policy::GuardedBlock* guard = address ? policy::GuardedBlockOf(*address) : nullptr;
  if (guard != nullptr && guard->kind == "metadata") {
    return Cat(line, ", where a cloud hands out this host's credentials");
  }
  // Only a well-formed name or address is held against the rules, so this is safe to paste.
  return Cat(line, "; to allow it: snapctl policy allow ", session, " ", Target(refused));
}

}  // namespace

std::vector<std::string> DescribeBlocked(const v1::NetworkUse& use, const std::string& session) {
  std::vector<std::string> lines;
  uint64_t told = 0;
  for (const v1::Connection& refused : use.refusals()) {
    if (lines.size() == kMaxLines) break;
    lines.push_back(Describe(refused, session));
    told += refused.repeats() + 1;
  }
  if (told < use.refused()) {
    lines.push_back(Cat("blocked ", use.refused() - told, " more; see: snapctl log ", session));
  }
  return lines;
}

}  // namespace snapvm::cli
