// A sandbox's files as envd sees them. It runs as root, and takes from a call's user only the home
// directory, and the owner of what it makes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "clients/gateway/e2b/guest/accounts.h"
#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway::envd {

inline constexpr char kRoot[] = "root";

enum Links { kFollow, kNoFollow };

// Whether it says that there is nothing at a path.
bool IsMissing(const Status& status);

// The last part of a path.
std::string BaseName(std::string_view path);

// For one call, or one batch of events: it keeps what it has read. Paths other than Resolve's are
// absolute.
class GuestFiles {
 public:
  // `sandbox` must outlive this.
  GuestFiles(const Sandbox& sandbox, std::string user)
      : sandbox_(sandbox), user_(std::move(user)) {}

  const Sandbox& sandbox() const { return sandbox_; }
  const std::string& user() const { return user_; }

  StatusOr<Account> User();

  // Makes a path absolute. That of an absolute one costs no call.
  StatusOr<std::string> Resolve(const std::string& path);
  // The same, but it always checks that the user exists.
  StatusOr<std::string> ResolveAsUser(const std::string& path);

  StatusOr<v1::FileInfo> Stat(const std::string& path, Links links,
                              const std::string& user = kRoot) const;

  // With no link in it, as far as it exists. INVALID_ARGUMENT for a loop.
  StatusOr<std::string> RealPath(const std::string& path);

  // As envd's EntryInfo. `info` is of the link, if it is one.
  StatusOr<Json> Describe(const std::string& path, const v1::FileInfo& info);
  StatusOr<Json> Describe(const std::string& path);

 private:
  StatusOr<std::string> ReadAccounts(const char* path) const;
  Status LoadPasswd();
  Status LoadNames();
  // Empty if it is no link.
  StatusOr<std::string> ReadLink(const std::string& path);

  const Sandbox& sandbox_;
  const std::string user_;
  std::optional<std::string> passwd_;
  std::optional<Account> account_;
  bool has_names_ = false;
  std::map<uint32_t, std::string> user_names_;
  std::map<uint32_t, std::string> group_names_;
  std::map<std::string, std::string> links_;
};

v1::GuestPath MakeGuestPath(const std::string& path, const std::string& user);

}  // namespace snapvm::gateway::envd
