// Finding files by their paths, and walking directories that may not form a tree.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "server/disk/reader/file_system.h"

namespace snapvm::reader {

struct Found {
  std::string path;  // Absolute, and without links.
  Inode inode = 0;
};

// Links never lead off the disk. One at the end is followed if `follow`, or if '/' comes after it.
StatusOr<Found> Resolve(FileSystem& files, std::string_view path, bool follow);

std::string JoinPath(std::string_view directory, std::string_view name);

// One walk of one disk. It enters each directory once, and makes no path that is too long.
class Walk {
 public:
  struct Stop {
    v1::DiskFile file;
    std::map<std::string, Inode> entries;  // If it is a directory.
  };

  explicit Walk(FileSystem& files) : files_(files) {}

  FileSystem& files() const { return files_; }

  Stop Visit(const std::string& path, Inode inode);

 private:
  FileSystem& files_;
  std::unordered_set<Inode> entered_;
};

}  // namespace snapvm::reader
