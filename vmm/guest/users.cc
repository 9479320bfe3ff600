#include "vmm/guest/users.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "proto/errors.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr size_t kMaxFileBytes = 8 << 20;

// The first three fields of both files are the name, a password and the id.
using Entry = std::vector<absl::string_view>;

std::optional<uint32_t> ParseId(absl::string_view text) {
  uint32_t id = 0;
  // To the kernel, the largest id means "leave it as it is".
  if (!absl::SimpleAtoi(text, &id) || id == UINT32_MAX) return std::nullopt;
  return id;
}

// Calls `visit` with each well-formed entry and its id, until it returns true.
template <typename Visit>
bool FindEntry(const std::string& file, Visit visit) {
  for (const absl::string_view line : absl::StrSplit(file, '\n')) {
    const Entry entry = absl::StrSplit(absl::StripAsciiWhitespace(line), absl::MaxSplits(':', 6));
    if (entry.size() < 3 || entry[0].empty() || entry[0][0] == '#') continue;
    if (const auto id = ParseId(entry[2]); id && visit(entry, *id)) return true;
  }
  return false;
}

StatusOr<User> FindUser(const std::string& passwd, std::string_view name) {
  const std::optional<uint32_t> number = name.empty() ? 0 : ParseId(ToAbsl(name));
  User user{.uid = number.value_or(0), .home = "/"};
  user.name = user.uid == 0 ? "root" : Cat(user.uid);
  const bool listed = FindEntry(passwd, [&](const Entry& entry, uint32_t uid) {
    if (entry.size() < 4 || (number ? uid != *number : entry[0] != ToAbsl(name))) return false;
    user.uid = uid;
    user.gid = ParseId(entry[3]).value_or(0);
    user.name = std::string(entry[0]);
    if (entry.size() > 5 && !entry[5].empty()) user.home = std::string(entry[5]);
    return true;
  });
  if (listed || number || name == "root") return user;
  return Error(::snapvm::v1::USER_NOT_FOUND, Cat("the guest's /etc/passwd has no user ",
                                                 Quoted(name), "; add the user, or give a number"));
}

StatusOr<gid_t> FindGroup(const std::string& groups, std::string_view name) {
  if (const auto number = ParseId(ToAbsl(name))) return *number;
  gid_t found = 0;
  const bool listed = FindEntry(groups, [&](const Entry& entry, uint32_t gid) {
    if (entry[0] == ToAbsl(name)) found = gid;
    return entry[0] == ToAbsl(name);
  });
  if (listed || name == "root") return found;
  return Error(::snapvm::v1::USER_NOT_FOUND,
               Cat("the guest's /etc/group has no group ", Quoted(name),
                   "; add the group, or give a number"));
}

void AddMemberships(const std::string& groups, User& user) {
  FindEntry(groups, [&](const Entry& entry, uint32_t gid) {
    if (entry.size() < 4 || gid == user.gid) return false;
    for (const absl::string_view member : absl::StrSplit(entry[3], ',')) {
      if (absl::StripAsciiWhitespace(member) != user.name) continue;
      user.groups.push_back(gid);
      break;
    }
    return user.groups.size() >= NGROUPS_MAX;
  });
}

}  // namespace

StatusOr<User> ResolveUser(std::string_view spec, const std::string& etc) {
  spec = ToStd(absl::StripAsciiWhitespace(ToAbsl(spec)));
  const std::string_view name = spec.substr(0, spec.find(':'));
  const std::string_view group = spec.substr(std::min(spec.size(), name.size() + 1));
  ASSIGN_OR_RETURN(User user, FindUser(ReadRegularFile(etc + "/passwd", kMaxFileBytes), name));
  const std::string groups = ReadRegularFile(etc + "/group", kMaxFileBytes);
  if (!group.empty()) {
    ASSIGN_OR_RETURN(user.gid, FindGroup(groups, group));
  }
  user.groups = {user.gid};
  if (group.empty()) AddMemberships(groups, user);
  return user;
}

}  // namespace snapvm::guest
