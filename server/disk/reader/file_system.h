// The files of one disk, as a mount would find them after replaying the journal.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/disk/reader/content.h"
#include "snapvm/v1/disk.pb.h"

struct struct_ext2_filsys;
struct ext2_inode_large;

namespace snapvm::reader {

// A file's number. 0 is no file.
using Inode = uint32_t;
inline constexpr Inode kRootInode = 2;

// Damage to one file spoils only what is said of that file.
class FileSystem {
 public:
  struct Directory {
    // Without "." and "..". Each name is a proper part of a path.
    std::map<std::string, Inode> entries;
    Status problem;  // Why some entries may be missing.
  };

  // All that Describe, Map and List can say of a file follows from `blocks` and the layout.
  struct Footprint {
    std::vector<Extent> blocks;
    std::vector<Inode> children;
  };

  // `blocks` must outlive the result.
  static StatusOr<std::unique_ptr<FileSystem>> Open(Blocks& blocks);

  Blocks& blocks() const { return blocks_; }

  // Without its name.
  v1::DiskFile Describe(Inode number);
  // The inode as it is on the disk, if it is in use.
  Status Load(Inode number, ext2_inode_large& inode);
  // For a regular file.
  StatusOr<Content> Map(Inode number);
  // For a directory.
  Directory List(Inode number);

  Footprint Trace(Inode number);

  // Where the inodes are, and the settings that say how to read them. Nothing if this file system
  // has features that footprints do not cover.
  std::optional<std::string> Layout() const;

 private:
  using Handle = std::unique_ptr<struct_ext2_filsys, void (*)(struct_ext2_filsys*)>;

  FileSystem(Blocks& blocks, Handle fs) : blocks_(blocks), fs_(std::move(fs)) {}

  Status Fill(Inode number, v1::DiskFile& file);

  Blocks& blocks_;
  const Handle fs_;
};

// Keeps the first problem that a file is given.
void NoteProblem(v1::DiskFile& file, const Status& problem);

}  // namespace snapvm::reader
