// Where `cp -a` would put a tree.
#pragma once

#include <string>
#include <string_view>

namespace snapvm::sdk {

// As in CopyInRequest.Start and filetree::WriteOptions.
struct Placement {
  std::string destination;
  std::string name_in_directory;

  bool operator==(const Placement&) const = default;
};

// The name comes from the caller's `source`, never from the tree, which a guest may have made up.
Placement PlaceCopy(std::string_view source, std::string_view destination, bool source_is_folder);

// Whether `path` is `folder` or lies below it, going by their spelling alone.
bool IsWithin(const std::string& path, const std::string& folder);

}  // namespace snapvm::sdk
