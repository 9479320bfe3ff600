// Directories held by descriptor, so that no later change to a path can redirect work in them.
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::filetree {

// The ErrnoError "cannot <verb> '<path>': <cause>".
Status PathError(std::string_view verb, std::string_view path, int error = errno);

// "<directory>/<name>", or one of them if the other is empty.
std::string JoinPath(std::string_view directory, std::string_view name);

// "a/b/" is {"a", "b"}, "b" is {".", "b"} and "/" is {"/", "."}.
struct PathParts {
  std::string parent;
  std::string leaf;
};
PathParts SplitPath(std::string_view path);

// Opens the directory at `path` with O_PATH, following links. Whatever is missing of it is made
// first, with the mode 0777 less the umask.
StatusOr<Fd> MakeDirectories(const std::string& path);

// Goes through a directory's names in no particular order, in constant memory.
class DirectoryReader {
 public:
  // Opens `name` in the directory `parent`. `flags` is 0 or O_NOFOLLOW. Errors name `path`.
  static StatusOr<DirectoryReader> Open(int parent, const std::string& name, int flags,
                                        std::string path);

  // The next name, other than "." and "..". Empty at the end.
  StatusOr<std::string> Next();

  int fd() const { return dirfd(stream_.get()); }
  const std::string& path() const { return path_; }

 private:
  struct Closer {
    void operator()(DIR* stream) const { closedir(stream); }
  };

  DirectoryReader(DIR* stream, std::string path) : stream_(stream), path_(std::move(path)) {}

  std::unique_ptr<DIR, Closer> stream_;
  std::string path_;
};

}  // namespace snapvm::filetree
