#include "clients/cli/worktree/transaction.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "clients/cli/worktree/planner.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

Status Rename(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? OkStatus() : filetree::PathError("write", to);
}

Status ChangedMeanwhile(const std::string& path) {
  return absl::AbortedError(Cat(Quoted(path), " has changed here just now; try again"));
}

}  // namespace

StatusOr<std::string> FileTransaction::NewName() {
  if (staging_.empty()) {
    std::string path = root_ + "/.snapvm-apply-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) return filetree::PathError("write in", root_);
    staging_ = path;
    RETURN_IF_ERROR(WriteLocalFile(staging_ + "/.gitignore", "*\n"));
  }
  return Cat(staging_, "/", ++names_);
}

Status FileTransaction::Write(const std::string& path, const struct stat& expected, uint32_t mode,
                              uint32_t permissions, const Source& source) {
  ASSIGN_OR_RETURN(const std::string name, NewName());
  writes_.push_back({path, expected, name});
  if (mode == Entry::kLink) {
    std::string target;
    RETURN_IF_ERROR(source([&](std::string_view piece) {
      target += piece;
      return OkStatus();
    }));
    return symlink(target.c_str(), name.c_str()) == 0 ? OkStatus()
                                                      : filetree::PathError("write", path);
  }
  const bool keeps = S_ISREG(expected.st_mode);
  mode_t bits = keeps ? expected.st_mode & ACCESSPERMS : (permissions & ACCESSPERMS) | 0600;
  if (ModeOfFile(bits) != mode) {
    bits = mode == Entry::kProgram ? bits | S_IXUSR | (bits & 0444) >> 2 : bits & ~0111;
  }
  ASSIGN_OR_RETURN(const Fd file, OpenFile(name, O_WRONLY | O_CREAT | O_EXCL, bits));
  if (keeps) {
    // Only root can keep another's file theirs.
    if (fchown(file.get(), expected.st_uid, expected.st_gid) != 0 && errno != EPERM &&
        errno != EINVAL) {
      return filetree::PathError("write", path);
    }
    if (fchmod(file.get(), bits) != 0) return filetree::PathError("write", path);
  }
  return Annotate(source([&](std::string_view piece) { return WriteAll(file.get(), piece); }),
                  Quoted(path));
}

Status FileTransaction::Remove(const std::string& path, const struct stat& expected) {
  removals_.push_back({path, expected, ""});
  return OkStatus();
}

Status FileTransaction::Run() {
  for (const std::vector<Operation>* operations : {&removals_, &writes_}) {
    for (const Operation& operation : *operations) {
      RETURN_IF_ERROR(Workspace::CheckNoSignal());
      RETURN_IF_ERROR(Perform(operation));
    }
  }
  return OkStatus();
}

Status FileTransaction::Move(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) {
    return filetree::PathError("write", to.starts_with(staging_) ? from : to);
  }
  OnRollBack([from, to] { return Rename(to, from); });
  return OkStatus();
}

Status FileTransaction::MakeParents(const std::string& path) {
  for (const std::string& parent : ParentsOf(path)) {
    const std::string whole = Cat(root_, "/", parent);
    struct stat status = {};
    if (lstat(whole.c_str(), &status) == 0) {
      if (!S_ISDIR(status.st_mode)) return filetree::PathError("write in", whole, ENOTDIR);
      continue;
    }
    if (mkdir(whole.c_str(), ACCESSPERMS) != 0) return filetree::PathError("make", whole);
    OnRollBack([whole] {
      return rmdir(whole.c_str()) == 0 ? OkStatus() : filetree::PathError("remove", whole);
    });
  }
  return OkStatus();
}

Status FileTransaction::Perform(const Operation& operation) {
  const std::string whole = Cat(root_, "/", operation.path);
  ASSIGN_OR_RETURN(const std::string former, NewName());
  ASSIGN_OR_RETURN(struct stat status, StatUnder(root_, operation.path));
  if (S_ISDIR(status.st_mode) && !operation.prepared.empty()) {
    ASSIGN_OR_RETURN(
        const std::string left,
        FindInTheWay({.root = root_}, operation.path, [](const std::string&) { return false; }));
    if (!left.empty()) return ChangedMeanwhile(left);
    RETURN_IF_ERROR(Move(whole, former));
    status = {};
  }
  if (!IsUnchanged(operation.expected, status)) return ChangedMeanwhile(operation.path);
  if (operation.prepared.empty()) return Move(whole, former);
  if (status.st_mode == 0) {
    RETURN_IF_ERROR(MakeParents(operation.path));
    return Move(operation.prepared, whole);
  }
  const std::string& prepared = operation.prepared;
  if (renameat2(AT_FDCWD, prepared.c_str(), AT_FDCWD, whole.c_str(), RENAME_EXCHANGE) == 0) {
    OnRollBack([prepared, whole] { return Rename(prepared, whole); });
    return OkStatus();
  }
  // Not every file system can exchange.
  RETURN_IF_ERROR(Move(whole, former));
  return Move(prepared, whole);
}

Status FileTransaction::RollBack() {
  Status status;
  for (; !undo_.empty(); undo_.pop_back()) status.Update(undo_.back()());
  const std::string staging = std::exchange(staging_, "");
  if (!status.ok()) {
    return Annotate(status,
                    Cat("not all could be undone, and former files are in ", Quoted(staging)));
  }
  std::error_code ignored;
  if (!staging.empty()) std::filesystem::remove_all(staging, ignored);
  return OkStatus();
}

void FileTransaction::Commit() {
  undo_.clear();
  std::error_code ignored;
  const std::string current = std::filesystem::current_path(ignored);
  for (const Operation& removal : removals_) {
    for (Words parents = ParentsOf(removal.path); !parents.empty(); parents.pop_back()) {
      const std::string& parent = parents.back();
      const std::string whole = Cat(root_, "/", parent);
      const StatusOr<struct stat> status = StatUnder(root_, parent);
      if (!status.ok() || status->st_mode == 0) continue;
      if (whole == current || rmdir(whole.c_str()) != 0) break;
    }
  }
}

}  // namespace snapvm::cli::worktree
