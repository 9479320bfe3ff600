#include "clients/cpp/paths.h"

#include <filesystem>

namespace snapvm::sdk {

std::string NameInDirectory(std::string_view source) {
  while (source.ends_with('/')) source.remove_suffix(1);
  const std::string_view name = source.substr(source.rfind('/') + 1);
  return std::string(name == "." || name == ".." ? "" : name);
}

bool IsWithin(const std::string& path, const std::string& directory) {
  const std::filesystem::path relative =
      std::filesystem::path(path).lexically_normal().lexically_relative(
          std::filesystem::path(directory).lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace snapvm::sdk
