// How to turn a guest's files into a snapshot's, with the calls that every guest agent has.
//
// An agent cannot change a file's owner, but it can copy a tree in as any user. So there is one
// copy for each owner, and directories are open to those owners for as long as they have to be.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::server {

// Paths are absolute, unless they are in a Copy.
class RestorePlan {
 public:
  struct Entry {
    v1::FileInfo info;
    uint32_t inode = 0;  // On the snapshot's disk.
  };

  // One CopyIn, to the guest's root.
  struct Copy {
    std::string user;
    std::vector<Entry> entries;  // As a tree has them, beginning with its own root.
    // No copy can open the root itself to a user. If this is set, it is the one name that the copy
    // makes there, so the copy has to go to another directory and be moved.
    std::string name_to_move;
  };

  // These two refuse what cannot be restored, before anything has been changed.

  // In the order of a diff from the present disk to the snapshot's.
  Status Add(const v1::DiskChange& change);
  // A file of the snapshot that the guest lacks.
  Status Add(const v1::DiskFile& file);

  // Directories with another owner, which are made anew. All that the snapshot has under them must
  // be added.
  const std::vector<std::string>& remade_directories() const { return remade_; }

  // Once all is added: asks `describe` about the unchanged directories that lead to the changes.
  Status Complete(const std::function<StatusOr<v1::FileInfo>(const std::string&)>& describe);

  // The directories that have, or may have, a .gitignore in the snapshot. Parents come first.
  std::vector<std::string> DirectoriesWithIgnoreRules() const;

  // Gives the files that `chosen` picks a time just after `now`, in the order of their own times.
  void Touch(const std::function<bool(const std::string&)>& chosen,
             const google::protobuf::Timestamp& now);

  // First these, with all that is under them.
  const std::vector<std::string>& removals() const { return removals_; }
  // Then these, in order.
  Status ForEachCopy(const std::function<Status(const Copy&)>& take) const;
  // Last this, even after a failure. It gives directories their modes, and may have no entries.
  Copy LastCopy() const;

  uint64_t changed_paths() const { return changed_paths_; }
  uint64_t content_bytes() const { return content_bytes_; }

 private:
  struct Directory {
    v1::FileInfo info;                     // As it is to be.
    std::optional<uint32_t> present_mode;  // Unset if it has to be made.
    uint32_t open_mode = 0;                // While the copies run.
    // Of one that has to be made: how often the owner changes among such directories above it.
    int round = 0;
  };

  Status Reserve(const v1::FileInfo& info);
  void OpenParents(const v1::FileInfo& entry);
  // A tree of `paths` and their parents.
  Copy MakeCopy(std::string user, const std::vector<std::string_view>& paths, bool last) const;

  std::map<std::string, Directory, std::less<>> directories_;
  std::map<std::string, Entry, std::less<>> files_;  // All that is no directory.
  std::vector<std::string> removals_;
  std::vector<std::string> remade_;
  uint64_t changed_paths_ = 0;
  uint64_t content_bytes_ = 0;
  uint64_t held_bytes_ = 0;
  std::set<uint32_t> linked_inodes_;
};

// Whether `path` is `directory`, or lies under it.
bool IsWithin(std::string_view path, std::string_view directory);

}  // namespace snapvm::server
