#include "clients/gateway/e2b/guest/accounts.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::gateway::envd {
namespace {

// The first three of both files are the name, a password and the id.
using Columns = std::vector<absl::string_view>;

std::optional<uint32_t> ParseAccountId(absl::string_view text) {
  uint32_t id = 0;
  return absl::SimpleAtoi(text, &id) && id != UINT32_MAX ? std::optional(id) : std::nullopt;
}

template <typename Visit>
void ForEachAccount(std::string_view file, const Visit& visit) {
  for (const absl::string_view line : absl::StrSplit(ToAbsl(file), '\n', absl::SkipEmpty())) {
    const Columns columns =
        absl::StrSplit(absl::StripAsciiWhitespace(line), absl::MaxSplits(':', 6));
    if (columns.size() < 3 || columns[0].empty() || columns[0][0] == '#') continue;
    if (const auto id = ParseAccountId(columns[2])) visit(columns, *id);
  }
}

}  // namespace

std::optional<Account> FindAccount(std::string_view passwd, std::string_view user) {
  const std::optional<uint32_t> number = ParseAccountId(ToAbsl(user));
  std::optional<Account> found;
  ForEachAccount(passwd, [&](const Columns& columns, uint32_t uid) {
    if (found || columns.size() < 4 || (number ? uid != *number : columns[0] != ToAbsl(user)))
      return;
    found = Account{.uid = uid, .gid = ParseAccountId(columns[3]).value_or(0)};
    if (columns.size() > 5) found->home = JoinLexically("/", ToStd(columns[5]));
  });
  if (!found && (number || user == "root")) return Account{.uid = number.value_or(0)};
  return found;
}

std::map<uint32_t, std::string> NamesById(std::string_view passwd_or_group) {
  std::map<uint32_t, std::string> names;
  ForEachAccount(passwd_or_group,
                 [&](const Columns& columns, uint32_t id) { names.emplace(id, columns[0]); });
  return names;
}

StatusOr<std::string> FromHome(std::string_view path) {
  if (!path.starts_with('~')) return std::string(path.empty() ? "." : path);
  if (path.size() > 1 && path[1] != '/') {
    return absl::InvalidArgumentError(
        Cat("cannot expand ", Quoted(path), ": only '~' and '~/' stand for a home directory"));
  }
  const size_t rest = path.find_first_not_of('/', 1);
  return std::string(rest == std::string_view::npos ? "." : path.substr(rest));
}

std::string JoinLexically(std::string_view absolute, std::string_view relative) {
  std::vector<absl::string_view> parts;
  for (const std::string_view path : {absolute, relative}) {
    for (const absl::string_view part : absl::StrSplit(ToAbsl(path), '/', absl::SkipEmpty())) {
      if (part != "." && part != "..") parts.push_back(part);
      if (part == ".." && !parts.empty()) parts.pop_back();
    }
  }
  return "/" + absl::StrJoin(parts, "/");
}

}  // namespace snapvm::gateway::envd
