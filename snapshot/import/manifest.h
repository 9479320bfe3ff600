// Finds the image in an OCI layout, or in the output of `docker save`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/import/spool.h"
#include "snapshot/import/tree.h"

namespace snapvm::snapshot {

struct Manifest {
  struct Layer {
    const Content* content;  // In the archive's tree.
    std::string digest;      // Of the content. Empty if the format has none.
    std::string diff_id;     // Of the content once it is decompressed.
  };

  std::vector<Layer> layers;  // The lowest first. Their digests are yet to be checked.
  std::vector<std::string> environment;
  std::string directory;
  std::string user;
  std::vector<std::string> volumes;
  // A program and its arguments, or nothing.
  std::vector<std::string> entrypoint;  // With `Cmd`.
  std::vector<std::string> healthcheck;
};

// The linux/amd64 image that `reference` names, or the only one if that is empty. No value if
// `archive` is in neither format.
StatusOr<std::optional<Manifest>> FindManifest(Tree& archive, Spool& spool,
                                               std::string_view reference);

}  // namespace snapvm::snapshot
