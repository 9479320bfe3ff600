// Debian's own archives, as this host reaches them. apt reads the host's sources for us, so both of
// their formats work.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/image/workspace.h"

namespace snapvm::cli {

inline constexpr char kDebianKeyring[] = "/usr/share/keyrings/debian-archive-keyring.gpg";

struct DebianSources {
  std::string suite;               // Such as "bookworm".
  std::vector<std::string> lines;  // As in sources.list: the suite, its updates and its security.
};

// Goes by the host's package lists, or fetches some into `workspace` if the host has none.
StatusOr<DebianSources> FindDebianSources(const Workspace& workspace);

// Downloads Debian's cloud kernel into `workspace`, and returns its path.
StatusOr<std::string> DownloadKernelPackage(const Workspace& workspace);

// The host's proxy, TLS and login settings, as lines of apt.conf.
StatusOr<std::vector<std::string>> NetworkSettings(const Workspace& workspace);

// Picks from the output of `apt-get indextargets` the archives whose signed Release file says that
// they are Debian's: those of `preferred_suite`, else of the first suite there is. May be empty.
DebianSources SelectDebianSources(std::string_view targets, const std::string& preferred_suite);

}  // namespace snapvm::cli
