#include "filetree/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "filetree/directory.h"

namespace snapvm::filetree {
namespace {

// Without privileges, this is the only way to give a name to a file that has none.
constexpr char kOwnDescriptors[] = "/proc/thread-self/fd/";

std::string TemporaryName() { return Cat(".snapvm-", Hex(RandomBytes(8))); }

}  // namespace

Status PlaceAt(int directory, const std::string& name, std::string_view path,
               const std::function<int(const char*)>& make) {
  if (make(name.c_str()) == 0) return OkStatus();
  if (errno != EEXIST) return PathError("write", path);
  const std::string temporary = TemporaryName();
  const bool placed = make(temporary.c_str()) == 0 &&
                      renameat(directory, temporary.c_str(), directory, name.c_str()) == 0;
  Status status = placed ? OkStatus() : PathError("replace", path);
  // Also after a success: renaming one name of a file onto another leaves both.
  unlinkat(directory, temporary.c_str(), 0);
  return status;
}

StatusOr<AtomicFile> AtomicFile::Create(int directory, std::string path) {
  AtomicFile file(directory, std::move(path));
  if (access(kOwnDescriptors, F_OK) == 0) {
    file.file_.Reset(openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    if (file.file_.valid()) return file;
  }
  file.temporary_name_ = TemporaryName();
  file.file_.Reset(openat(directory, file.temporary_name_.c_str(),
                          O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
  if (!file.file_.valid()) return PathError("write", file.path_);
  return file;
}

AtomicFile::~AtomicFile() {
  if (file_.valid() && !temporary_name_.empty()) unlinkat(directory_, temporary_name_.c_str(), 0);
}

Status AtomicFile::Append(std::string_view data) {
  const Status status = WriteAllAt(file_.get(), data, size_bytes_);
  if (!status.ok()) return PathError("write", path_, ErrnoOf(status));
  size_bytes_ += data.size();
  return OkStatus();
}

Status AtomicFile::Commit(int directory, const std::string& name) {
  if (temporary_name_.empty()) {
    const std::string source = Cat(kOwnDescriptors, file_.get());
    return PlaceAt(directory, name, path_, [&](const char* new_name) {
      return linkat(AT_FDCWD, source.c_str(), directory, new_name, AT_SYMLINK_FOLLOW);
    });
  }
  if (renameat(directory_, temporary_name_.c_str(), directory, name.c_str()) != 0) {
    return PathError("write", path_);
  }
  temporary_name_.clear();
  return OkStatus();
}

}  // namespace snapvm::filetree
