// Finds a profile by its name.
#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/command.h"
#include "clients/cli/run/profile.h"
#include "clients/cli/user_directories.h"
#include "profile_files.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxProfileBytes = 64 * kKiB;
// An image's name is made from it.
constexpr size_t kMaxProfileNameBytes = 40;

bool IsProfileName(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return name.size() <= kMaxProfileNameBytes && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name, allowed);
}

}  // namespace

std::string_view BuiltInProfile(std::string_view name) {
  for (const auto& [known, text] : kBuiltInProfiles) {
    if (known == name) return text;
  }
  return {};
}

StatusOr<Profile> LoadProfile(const std::string& name, const std::string& endpoint) {
  const StatusOr<std::string> config = UserConfigDirectory();
  const std::string directory = config.ok() ? *config + "/profiles" : "";
  if (IsProfileName(name) && !directory.empty()) {
    const std::string path = Cat(directory, "/", name, ".toml");
    const StatusOr<std::string> text = ReadFile(path, kMaxProfileBytes);
    if (text.ok()) return ParseProfile(name, *text, path, endpoint);
    if (ErrnoOf(text.status()) != ENOENT) return Annotate(text.status(), "the profile " + name);
  }
  if (const std::string_view text = BuiltInProfile(name); !text.empty()) {
    return ParseProfile(name, text, "the profile " + name, endpoint);
  }
  std::string names;
  for (const auto& [known, text] : kBuiltInProfiles) names += Cat(known, ", ");
  return UsageError(Cat("run: there is no profile ", Quoted(name), "; there are ", names,
                        "and each NAME.toml in ",
                        directory.empty() ? "~/.config/snapvm/profiles" : directory,
                        ". To run a program, put -- before it"));
}

}  // namespace snapvm::cli
