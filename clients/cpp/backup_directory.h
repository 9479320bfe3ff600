// A backup on its way to the disk: a directory that gets its name only when it is whole.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::sdk {

// Without Commit, destruction leaves nothing of it.
class BackupDirectory {
 public:
  BackupDirectory() = default;
  BackupDirectory(const BackupDirectory&) = delete;
  BackupDirectory& operator=(const BackupDirectory&) = delete;
  ~BackupDirectory();

  // `path` must be missing, or an empty directory.
  Status Begin(const std::string& path);

  Status CheckFreeSpace(uint64_t bytes) const;

  // `name` comes from the daemon, and is checked.
  Status Append(const std::string& name, std::string_view data);

  Status Commit();

 private:
  Status CloseFile();
  Status Explain(const Status& status) const;

  std::filesystem::path place_;
  std::filesystem::path draft_;
  std::string file_name_;
  Fd file_;
};

}  // namespace snapvm::sdk
