// Putting things in a directory so that others see the old or the new, and never a part.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/fd.h"

namespace snapvm::filetree {

// Has `make` create something in `directory`, and leaves it at `name`, in place of anything but a
// directory. A link at `name` is replaced, not followed. `make` is given the name to create, and
// returns as a system call does, with EEXIST if the name is taken. Errors name `path`.
Status PlaceAt(int directory, const std::string& name, std::string_view path,
               const std::function<int(const char*)>& make);

// A regular file that gets its name only when it is whole. Without Commit nothing is left of it;
// on file systems with O_TMPFILE, not even after a crash.
class AtomicFile {
 public:
  // Begins a file of mode 0600 in `directory`, which must stay open meanwhile. Errors name `path`.
  static StatusOr<AtomicFile> Create(int directory, std::string path);

  AtomicFile(AtomicFile&&) noexcept = default;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }

  Status Append(std::string_view data);

  // Puts the file in place, as PlaceAt does, on the file system where it began. Does not sync it.
  Status Commit(int directory, const std::string& name);

 private:
  AtomicFile(int directory, std::string path) : directory_(directory), path_(std::move(path)) {}

  int directory_;
  std::string path_;
  Fd file_;
  // Empty if the file has no name yet, or has its final one.
  std::string temporary_name_;
  uint64_t size_bytes_ = 0;
};

}  // namespace snapvm::filetree
