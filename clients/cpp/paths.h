// Rules for the paths of a copy, which depend only on their text.
#pragma once

#include <string>
#include <string_view>

namespace snapvm::sdk {

// The name that `source` takes inside a directory. Empty if it stands for a directory's contents,
// as "dir/." does. It comes from the caller's path and never from the tree, which a guest may make
// up.
std::string NameInDirectory(std::string_view source);

// Whether `path` is `directory` or lies below it.
bool IsWithin(const std::string& path, const std::string& directory);

}  // namespace snapvm::sdk
