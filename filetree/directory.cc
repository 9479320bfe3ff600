#include "filetree/directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"

namespace snapvm::filetree {

Status PathError(std::string_view verb, std::string_view path, int error) {
  return ErrnoError(error, Cat("cannot ", verb, " ", Quoted(path)));
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  const bool needs_slash = !directory.empty() && !name.empty() && !directory.ends_with('/');
  return Cat(directory, needs_slash ? "/" : "", name);
}

PathParts SplitPath(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (path == "/") return {"/", "."};
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {".", std::string(path)};
  return {std::string(path.substr(0, slash == 0 ? 1 : slash)), std::string(path.substr(slash + 1))};
}

StatusOr<Fd> MakeDirectories(const std::string& path) {
  constexpr int kFlags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  Fd directory(open(path.c_str(), kFlags));
  if (directory.valid()) return directory;
  if (errno != ENOENT) return PathError("open the directory", path);
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (mkdir(prefix.c_str(), 0777) != 0 && errno != EEXIST) {
      return PathError("make the directory", prefix);
    }
  }
  directory.Reset(open(path.c_str(), kFlags));
  if (!directory.valid()) return PathError("open the directory", path);
  return directory;
}

StatusOr<DirectoryReader> DirectoryReader::Open(int parent, const std::string& name, int flags,
                                                std::string path) {
  Fd directory(openat(parent, name.c_str(), flags | O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  DIR* stream = directory.valid() ? fdopendir(directory.get()) : nullptr;
  if (stream == nullptr) return PathError("list", path);
  directory.Release();
  return DirectoryReader(stream, std::move(path));
}

StatusOr<std::string> DirectoryReader::Next() {
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream_.get());
    if (entry == nullptr && errno != 0) return PathError("list", path_);
    if (entry == nullptr) return std::string();
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") return std::string(name);
  }
}

}  // namespace snapvm::filetree
