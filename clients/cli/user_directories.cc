#include "clients/cli/user_directories.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"

namespace snapvm::cli {
namespace {

bool IsAbsolute(const char* path) { return path != nullptr && *path == '/'; }

StatusOr<std::string> UserDirectory(const char* variable, const char* in_home) {
  if (const char* named = std::getenv(variable); IsAbsolute(named)) return Cat(named, "/snapvm");
  const char* home = std::getenv("HOME");
  if (!IsAbsolute(home)) {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : nullptr;
  }
  if (IsAbsolute(home)) return Cat(home, "/", in_home, "/snapvm");
  return absl::FailedPreconditionError(Cat("neither ", variable, " nor HOME is set"));
}

}  // namespace

StatusOr<std::string> UserCacheDirectory() { return UserDirectory("XDG_CACHE_HOME", ".cache"); }

StatusOr<std::string> UserConfigDirectory() { return UserDirectory("XDG_CONFIG_HOME", ".config"); }

StatusOr<std::string> UserStateDirectory() {
  return UserDirectory("XDG_STATE_HOME", ".local/state");
}

}  // namespace snapvm::cli
