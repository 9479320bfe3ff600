#include "clients/cpp/placement.h"

#include <filesystem>

#include "base/text.h"

namespace snapvm::sdk {
namespace {

std::string_view WithoutTrailingSlashes(std::string_view path) {
  while (path.size() > 1 && path.back() == '/') path.remove_suffix(1);
  return path;
}

}  // namespace

Placement PlaceCopy(std::string_view source, std::string_view destination, bool source_is_folder) {
  source = WithoutTrailingSlashes(source);
  std::string_view name = source.substr(source.rfind('/') + 1);
  if (name == "." || name == "..") name = "";
  const std::string_view folder = WithoutTrailingSlashes(destination);
  if (!source_is_folder && !name.empty() && destination.ends_with('/')) {
    return {Cat(folder == "/" ? "" : folder, "/", name), ""};
  }
  return {std::string(folder), std::string(name)};
}

bool IsWithin(const std::string& path, const std::string& folder) {
  const std::filesystem::path relative =
      std::filesystem::path(path).lexically_normal().lexically_relative(
          std::filesystem::path(folder).lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace snapvm::sdk
