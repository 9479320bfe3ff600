// Reading the host's files without following a link, and scratch files.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "clients/cli/image/workspace.h"
#include "clients/cli/worktree/tree.h"

namespace snapvm::cli::worktree {

// What is at `path` under `root`. Its st_mode is 0 if nothing is, or a parent is no directory.
StatusOr<struct stat> StatUnder(const std::string& root, const std::string& path);

// Whether nothing has changed the file between two looks at it.
bool IsUnchanged(const struct stat& before, const struct stat& after);

// A regular file's content, or a link's target.
class LocalFile {
 public:
  static StatusOr<LocalFile> Open(const std::string& path);

  const struct stat& status() const { return status_; }
  uint32_t mode() const;
  uint64_t size_bytes() const { return file_.valid() ? status_.st_size : target_.size(); }
  const std::string& link_target() const { return target_; }

  // Passes on exactly size_bytes().
  Status Read(const Sink& sink) const;
  StatusOr<Entry> Hash(const std::string& format) const;

 private:
  std::string path_;
  struct stat status_ = {};
  Fd file_;
  std::string target_;
};

// Empty if there is no such file. At most 64 MiB.
StatusOr<std::string> ReadIfThere(const std::string& path);

// Makes the parents too.
StatusOr<Fd> CreateLocalFile(const std::string& path);
Status WriteLocalFile(const std::string& path, std::string_view content);

// Copies a git index with its time, which git compares with the entries' to know which of them it
// cannot trust. Returns whether there is one.
StatusOr<bool> CopyIndex(const std::string& from, const std::string& to);

// A private directory, which holds signals as a Workspace does.
class Scratch {
 public:
  static StatusOr<Scratch> Create();

  // A path in it that has not been given before.
  std::string NewPath(std::string_view purpose);

 private:
  std::unique_ptr<Workspace> workspace_;
  int count_ = 0;
};

// Makes a bare repository that borrows objects from the directories in `alternates`.
Status MakeBareRepository(const std::string& path, const std::string& format,
                          const Words& alternates = {});

// The start of a repository's configuration, which ends inside its [core] section.
std::string ConfigHeading(const std::string& format, bool bare);

}  // namespace snapvm::cli::worktree
