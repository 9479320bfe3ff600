#include "clients/cli/blocked.h"

#include "base/text.h"
#include "policy/address.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxLines = 5;

std::string Target(const v1::Connection& refused) {
  return refused.port() == 0 ? refused.host() : Cat(refused.host(), ":", refused.port());
}

std::string Describe(const v1::Connection& refused, const std::string& session) {
  std::string line = refused.id() != 0 ? "cut off" : "blocked";
  // What the policy says of a refusal names its subject.
  if (!refused.detail().ends_with(" " + Target(refused))) line += " " + Target(refused);
  if (refused.repeats() > 0) line += Cat(" (", refused.repeats() + 1, " times)");
  line += ": " + refused.detail();
  // The session's own rules do not count while a tool runs.
  if (refused.refusal() != v1::Connection::NO_RULE || !refused.tools().empty()) return line;
  // Clouds' libraries try these unasked, and an agent does what a message tells it to.
  const std::optional<policy::Range> address = policy::Range::Parse(refused.host());
  const policy::GuardedBlock* guard = address ? policy::GuardOf(*address) : nullptr;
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
