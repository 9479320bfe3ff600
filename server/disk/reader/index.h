// From changed blocks to the files that they can have changed.
//
// ext4 has no way from a block to its file, or from a file to its directories, so the first diff of
// a directory traces all that is under it. What it learns is kept. For a later disk, only the files
// whose blocks have changed are traced again.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "server/disk/reader/file_system.h"

namespace snapvm::reader {

// It always holds the footprints of some files on one disk, and of all that is under those.
class Index {
 public:
  // The next disk differs from the last in these blocks at most.
  void Invalidate(std::vector<Extent> blocks) { stale_.Add(std::move(blocks)); }

  // The files under `top` that may be different, or have something different under them, on a disk
  // that differs from `files` only in `changed` and has the same layout. Nothing if there are too
  // many files to keep track of.
  std::optional<std::unordered_set<Inode>> Suspects(FileSystem& files, const std::string& layout,
                                                    Inode top, const BlockSet& changed);

 private:
  // The bits in its length, its first block, its length and its file. With runs of like length
  // together, a search knows how far back one that reaches a block can begin.
  using Use = std::tuple<int, uint64_t, uint64_t, Inode>;

  std::unordered_set<Inode> UsersOf(const BlockSet& blocks) const;
  // Returns false if the index has grown too large.
  bool Learn(FileSystem& files, std::vector<Inode> pending);
  void Forget(Inode inode);

  std::string layout_;
  BlockSet stale_;
  std::unordered_map<Inode, FileSystem::Footprint> footprints_;
  std::set<Use> uses_;
  std::set<std::pair<Inode, Inode>> parents_;  // A file, and a directory that it is in.
};

}  // namespace snapvm::reader
