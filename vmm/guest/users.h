// The guest's users and groups, read from its own files. A static program cannot use NSS.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::guest {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  // For setgroups(2): `gid`, then the groups that list the user, unless a group was asked for.
  std::vector<gid_t> groups;
  // For a number with no entry, the number; for 0, "root".
  std::string name;
  // "/" if there is no entry, or it names none.
  std::string home;
};

// Resolves USER or USER:GROUP, each a name or a number; empty is root. A number needs no entry, and
// its group is then 0. USER_NOT_FOUND for an unknown name.
//
// Reads `passwd` and `group` in the directory `etc`, with the calling thread's credentials. One
// that is missing, is not a regular file or is over 8 MiB counts as empty.
StatusOr<User> ResolveUser(std::string_view spec, const std::string& etc = "/etc");

}  // namespace snapvm::guest
