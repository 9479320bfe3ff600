// The files in /run/snapvm through which the agent and a persistent shell talk.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace snapvm::guest {

// Files that the agent makes for a shell's user. They are removed with this.
class ShellFiles {
 public:
  ShellFiles(std::string stem, uid_t owner) : stem_(std::move(stem)), owner_(owner) {}
  ShellFiles(const ShellFiles&) = delete;
  ShellFiles& operator=(const ShellFiles&) = delete;
  ~ShellFiles();

  // Each returns the path. `type` is S_IFREG, S_IFIFO or S_IFDIR.
  StatusOr<std::string> Make(const char* suffix, mode_t type);
  StatusOr<std::string> Write(const char* suffix, const std::string& content);

  std::string PathOf(const char* suffix) const { return stem_ + suffix; }

 private:
  const std::string stem_;
  const uid_t owner_;
  std::vector<std::string> paths_;
};

// The directory in which a shell reports, by the names of the files that it makes: a redirection
// needs no command that the user could have changed. Its user may put anything there.
class ShellReports {
 public:
  explicit ShellReports(std::string path) : path_(std::move(path)) {}

  std::string PathOf(const std::string& name) const { return path_ + "/" + name; }
  bool Has(const std::string& name) const;

  // The rest of a name that begins with `prefix`.
  std::optional<std::string> FindSuffix(const std::string& prefix) const;

  // Empty unless it is a regular file of a sane size.
  std::string Read(const std::string& name) const;

  void RemoveAllBut(const std::string& kept) const;

 private:
  std::vector<std::string> Names() const;

  std::string path_;
};

}  // namespace snapvm::guest
