// Changes to files that are all undone unless they are committed.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <vector>

#include "clients/cli/worktree/objects.h"

namespace snapvm::cli::worktree {

// Each file is replaced in one step, so not even a kill leaves one missing or half written. No link
// is followed. Paths start at the root.
class FileTransaction {
 public:
  explicit FileTransaction(std::string root) : root_(std::move(root)) {}
  FileTransaction(const FileTransaction&) = delete;
  FileTransaction& operator=(const FileTransaction&) = delete;
  ~FileTransaction() { RollBack().IgnoreError(); }

  // These only prepare. `expected` is what must still be there, or has a st_mode of 0 for nothing.
  // `permissions` count for a new file, less the umask.
  Status Write(const std::string& path, const struct stat& expected, uint32_t mode,
               uint32_t permissions, const Source& source);
  Status Remove(const std::string& path, const struct stat& expected);

  // Puts all that was prepared in place.
  Status Run();

  // Adds something else to undo. The latest is undone first.
  void OnRollBack(std::function<Status()> undo) { undo_.push_back(std::move(undo)); }

  // If this fails, the former files are kept, and the error says where.
  Status RollBack();
  // Also removes the directories that were emptied.
  void Commit();

 private:
  struct Operation {
    std::string path;
    struct stat expected;
    // Empty for a removal.
    std::string prepared;
  };

  StatusOr<std::string> NewName();
  Status Perform(const Operation& operation);
  Status MakeParents(const std::string& path);
  Status Move(const std::string& from, const std::string& to);

  const std::string root_;
  // In the root, and so on its file system.
  std::string staging_;
  size_t names_ = 0;
  std::vector<Operation> removals_;
  std::vector<Operation> writes_;
  std::vector<std::function<Status()>> undo_;
};

}  // namespace snapvm::cli::worktree
