// A guest's users and groups, and paths that begin at a user's home.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::gateway::envd {

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::string home = "/";
};

// These read the text of /etc/passwd or /etc/group as the guest's agent does. They skip malformed
// lines, and take the first of several that match.

// `user` is a name or a number. Root and numbers need no line.
std::optional<Account> FindAccount(std::string_view passwd, std::string_view user);
std::map<uint32_t, std::string> NamesById(std::string_view passwd_or_group);

// "a" for "a", "~/a" and "~//a", and "." for "~". `path` is not absolute.
StatusOr<std::string> FromHome(std::string_view path);

// Joins the two, and takes out "." and ".." by their text alone.
std::string JoinLexically(std::string_view absolute, std::string_view relative);

}  // namespace snapvm::gateway::envd
