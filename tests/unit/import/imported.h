// Imports an archive, and reads the disk back.
#pragma once

#include <ext2fs/ext2fs.h>

#include <map>
#include <memory>
#include <string>

#include "tests/support/local_import.h"

namespace snapvm::snapshot {

// Each path but lost+found, with a file's content, "-> TARGET" for a link, "/" for a directory, or
// "special".
using Listing = std::map<std::string, std::string>;

class Imported {
 public:
  // Also fails if e2fsck finds any fault in the disk.
  static StatusOr<Imported> From(const std::string& archive, const ImportOptions& options = {});

  const ImportedDisk& disk() const { return disk_; }

  Listing List() const;

  // These crash if there is nothing at `path`.
  ext2_ino_t Number(const std::string& path) const;
  ext2_inode_large Inode(const std::string& path) const;
  std::string Read(const std::string& path, uint64_t offset, size_t size) const;
  std::map<std::string, std::string> Xattrs(const std::string& path) const;

 private:
  Imported(ImportedDisk disk, ext2_filsys fs) : disk_(std::move(disk)), fs_(fs, ext2fs_free) {}

  ImportedDisk disk_;
  std::unique_ptr<struct_ext2_filsys, void (*)(ext2_filsys)> fs_;
};

// If the import fails, its message is under "error".
Listing ListingOf(const std::string& archive, const std::string& reference = "");

}  // namespace snapvm::snapshot
