// A small file in memory that gets new content at each restore.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::guest {

// Two files take turns: the hidden one is written, and they exchange names. Making one file and
// deleting another would run three times as much of the kernel's code, which an emulator has to
// translate anew for each fork. Not thread-safe.
class RenewedFile {
 public:
  explicit RenewedFile(std::string path);

  // By a rename, whatever the workload has done to either file.
  Status Replace(std::string_view content);

 private:
  struct Copy {
    Fd file;
    struct stat made {};
  };

  static Copy Keep(const std::string& path);
  bool Exchange(std::string_view content);

  const std::string path_;
  const std::string hidden_path_;
  Copy shown_;
  Copy hidden_;
};

}  // namespace snapvm::guest
