// What the spelling of a copy's paths says.
#pragma once

#include <string>
#include <string_view>

namespace snapvm::sdk {

// The name that `source` takes inside a folder. Empty if it stands for a folder's contents, as
// "dir/." does. It comes from the caller's path and never from the tree, which a guest may make up.
std::string NameInDirectory(std::string_view source);

// Whether `path` is `folder` or lies below it.
bool IsWithin(const std::string& path, const std::string& folder);

}  // namespace snapvm::sdk
