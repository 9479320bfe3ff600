#include "clients/cli/blocked.h"

#include "base/text.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxLines = 5;

std::string Target(const v1::Connection& refused) {
  return refused.port() == 0 ? refused.host() : Cat(refused.host(), ":", refused.port());
}

std::string Describe(const v1::Connection& refused, const std::string& session) {
  const bool lookup = refused.protocol() == v1::Connection::DNS;
  std::string line = Cat(refused.id() != 0 ? "cut off " : "blocked ",
                         lookup ? "the look-up of " : "", Target(refused));
  if (refused.repeats() > 0) line += Cat(" (", refused.repeats() + 1, " times)");
  const bool no_rule = refused.refusal() == v1::Connection::NO_RULE;
  if (no_rule || !refused.detail().empty()) {
    line += Cat(": ", refused.detail().empty() ? "no rule allows it" : refused.detail());
  }
  // The session's own rules do not count while a tool runs.
  if (!refused.tools().empty()) return line;
  // With these two refusals the host is a well-formed name or address, and safe to paste.
  const std::string allow = Cat("; to allow it: snapctl policy allow ", session, " ");
  if (no_rule) return Cat(line, allow, Target(refused));
  if (refused.refusal() != v1::Connection::GUARDED_ADDRESS) return line;
  const bool v6 = refused.address().find(':') != std::string::npos;
  return Cat(line, allow, v6 ? "'[" : "", refused.address(), v6 ? "]'" : "", ":", refused.port());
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
