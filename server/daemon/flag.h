// Settings that can be given on the command line and in the configuration file.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"

namespace snapvm::server {

struct Flag {
  using Setter = std::function<Status(const std::string& text)>;

  // How the file takes it.
  enum class InFile {
    kValue,
    kList,      // One value or several, as the flag may be repeated.
    kPath,      // Relative to the file's directory, or after "~/" to the user's home.
    kPathList,  // Both of those.
    kProgram,   // As kPath, if it has a slash.
    kNever,
  };

  const char* name;
  const char* value;  // What it takes, or null.
  const char* help;
  Setter set;
  InFile in_file = InFile::kValue;
};

// Sets the flags that the command line has, and returns their names. "-h" stands for "--help".
StatusOr<std::set<std::string>> ApplyCommandLine(const std::vector<Flag>& flags, int argc,
                                                 char** argv);

// Sets those that the file has, except the `overruled`. An error begins with "FILE:LINE".
Status ApplyConfigFile(const std::vector<Flag>& flags, const std::string& path,
                       const std::set<std::string>& overruled);

}  // namespace snapvm::server
