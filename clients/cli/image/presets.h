// The root file systems that `image build` makes. Each has root, and an ordinary user named "user"
// with the id 1000.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/image/tar.h"

namespace snapvm::cli {

// The host's static BusyBox, with a link for each of its applets.
StatusOr<Archive> BuildBusybox();

enum class DebianPreset {
  kTools,    // An agent's everyday tools.
  kJupyter,  // Those, and what E2B's code interpreter needs.
  kBuilder,  // What builds a Dockerfile.
};

// Debian with those and `more_packages`, from the host's Debian sources.
StatusOr<Archive> BuildDebian(DebianPreset preset, const std::vector<std::string>& more_packages);

// The names in the values of --include, separated by commas or spaces. A UsageError for anything
// that apt could take as more than a package, with perhaps its =VERSION.
StatusOr<std::vector<std::string>> ParsePackages(const std::vector<std::string>& lists);

// Adds the tar that mmdebstrap made to `out`, with neutral files in place of those that are
// specific to the host, and with what the preset has besides packages. Finishes it.
Status CopyWithoutHostFiles(int bootstrapped, const std::string& suite, TarWriter& out,
                            DebianPreset preset = DebianPreset::kTools);

}  // namespace snapvm::cli
