// How many lines a diff adds to and removes from each file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli {

class DiffStat {
 public:
  // `change` has its hunks. Directories are left out, as in git.
  void Add(const v1::DiskChange& change);

  // A printable line for each file, and one of totals. Empty if no file has changed.
  std::string Render() const;

 private:
  struct File {
    std::string name;
    uint64_t added = 0;
    uint64_t removed = 0;
    std::string remark;  // In place of the counts, if its lines were not compared.
  };

  std::vector<File> files_;
};

}  // namespace snapvm::cli
