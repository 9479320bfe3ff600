#include "clients/cli/worktree/local_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {

StatusOr<struct stat> StatUnder(const std::string& root, const std::string& path) {
  Words parts = ParentsOf(path);
  parts.push_back(path);
  struct stat status = {};
  for (const std::string& part : parts) {
    const std::string whole = Cat(root, "/", part);
    if (lstat(whole.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR) return filetree::PathError("read", whole);
      status = {};
    }
    if (part.size() < path.size() && !S_ISDIR(status.st_mode)) {
      status = {};
      break;
    }
  }
  return status;
}

bool IsUnchanged(const struct stat& before, const struct stat& after) {
  return before.st_mode == after.st_mode && before.st_ino == after.st_ino &&
         before.st_size == after.st_size && before.st_mtim.tv_sec == after.st_mtim.tv_sec &&
         before.st_mtim.tv_nsec == after.st_mtim.tv_nsec;
}

StatusOr<LocalFile> LocalFile::Open(const std::string& path) {
  LocalFile file;
  file.path_ = path;
  file.file_.Reset(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (file.file_.valid()) {
    if (fstat(file.file_.get(), &file.status_) != 0) return filetree::PathError("read", path);
    if (!S_ISREG(file.status_.st_mode)) return filetree::PathError("read", path, EINVAL);
    return file;
  }
  if (errno != ELOOP) return filetree::PathError("read", path);
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  if (size < 0 || lstat(path.c_str(), &file.status_) != 0) return filetree::PathError("read", path);
  file.target_.assign(target, size);
  return file;
}

uint32_t LocalFile::mode() const {
  return file_.valid() ? ModeOfFile(status_.st_mode) : Entry::kLink;
}

Status LocalFile::Read(const Sink& sink) const {
  if (!file_.valid()) return sink(target_);
  std::string piece;
  for (uint64_t offset = 0; offset < size_bytes(); offset += piece.size()) {
    piece.resize(std::min(size_bytes() - offset, 256 * kKiB));
    RETURN_IF_ERROR(Workspace::CheckNoSignal());
    const Status status = ReadExactlyAt(file_.get(), piece, offset);
    if (absl::IsOutOfRange(status)) {
      return absl::AbortedError(Cat(Quoted(path_), " shrank while it was read; try again"));
    }
    RETURN_IF_ERROR(Annotate(status, Quoted(path_)));
    RETURN_IF_ERROR(sink(piece));
  }
  return OkStatus();
}

StatusOr<Entry> LocalFile::Hash(const std::string& format) const {
  BlobHasher hasher(format, size_bytes());
  RETURN_IF_ERROR(Read([&](std::string_view piece) {
    hasher.Add(piece);
    return OkStatus();
  }));
  return Entry{mode(), hasher.Finish()};
}

StatusOr<std::string> ReadIfThere(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::string();
  return ReadFile(path, 64 * kMiB);
}

StatusOr<Fd> CreateLocalFile(const std::string& path) {
  RETURN_IF_ERROR(filetree::MakeDirectories(filetree::SplitPath(path).parent).status());
  return OpenFile(path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666);
}

Status WriteLocalFile(const std::string& path, std::string_view content) {
  ASSIGN_OR_RETURN(const Fd file, CreateLocalFile(path));
  return Annotate(WriteAll(file.get(), content), Quoted(path));
}

StatusOr<bool> CopyIndex(const std::string& from, const std::string& to) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(from, error);
  if (error == std::errc::no_such_file_or_directory) return false;
  if (!error) fs::copy_file(from, to, error);
  if (!error) fs::last_write_time(to, time, error);
  if (error) return filetree::PathError("copy", from, error.value());
  return true;
}

StatusOr<Scratch> Scratch::Create() {
  Scratch scratch;
  ASSIGN_OR_RETURN(scratch.workspace_, Workspace::Create());
  const std::string& path = scratch.workspace_->path();
  if (chmod(path.c_str(), S_IRWXU) != 0) return filetree::PathError("set the mode of", path);
  return scratch;
}

std::string Scratch::NewPath(std::string_view purpose) {
  return Cat(workspace_->path(), "/", purpose, "-", ++count_);
}

std::string ConfigHeading(const std::string& format, bool bare) {
  const bool plain = format == "sha1";
  return Cat(plain ? "" : Cat("[extensions]\n\tobjectformat = ", format, "\n"),
             "[core]\n\trepositoryformatversion = ", plain ? 0 : 1,
             "\n\tbare = ", bare ? "true" : "false", "\n");
}

Status MakeBareRepository(const std::string& path, const std::string& format,
                          const Words& alternates) {
  std::string lines;
  for (const std::string& directory : alternates) lines += directory + "\n";
  RETURN_IF_ERROR(WriteLocalFile(path + "/objects/info/alternates", lines));
  RETURN_IF_ERROR(filetree::MakeDirectories(path + "/objects/pack").status());
  RETURN_IF_ERROR(filetree::MakeDirectories(path + "/refs/heads").status());
  RETURN_IF_ERROR(WriteLocalFile(path + "/HEAD", "ref: refs/heads/none\n"));
  return WriteLocalFile(path + "/config",
                        ConfigHeading(format, /*bare=*/true) +
                            "\tcompression = 1\n\tbigFileThreshold = 64m\n\tfsync = none\n"
                            "\tprotectHFS = true\n\tquotePath = false\n"
                            "[merge]\n\tdirectoryRenames = false\n");
}

}  // namespace snapvm::cli::worktree
