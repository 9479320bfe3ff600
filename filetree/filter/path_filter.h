// Which paths a v1::PathFilter passes.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "filetree/filter/gitignore.h"

namespace snapvm::v1 {
class PathFilter;
}

namespace snapvm::filetree {

// Paths are absolute, with no empty name, "." or "..". Thread-safe.
class PathFilter {
 public:
  enum class Verdict {
    kHidden,     // With all that is under it.
    kAboveRoot,  // The root, or a directory that leads to it. It does not pass itself.
    kIgnored,    // A directory that passes only for the tracked files under it.
    kPasses,
  };

  // Refuses what is malformed or too large, without parsing any rule.
  static Status Check(const v1::PathFilter& filter);
  static StatusOr<PathFilter> Parse(const v1::PathFilter& filter);

  // For a walk, which knows the verdict on the path's directory.
  Verdict Judge(std::string_view path, bool is_directory, Verdict parent) const;
  // The same for any path, at the cost of judging its parents too.
  Verdict Judge(std::string_view path, bool is_directory) const;

  bool Passes(std::string_view path, bool is_directory) const {
    return Judge(path, is_directory) >= Verdict::kIgnored;
  }

 private:
  bool Ignores(std::string_view relative, bool is_directory) const;

  std::string root_;              // With a slash at its end.
  std::vector<GitIgnore> files_;  // In rising precedence.
  std::multimap<std::string, size_t, std::less<>> files_by_directory_;
  std::set<std::string, std::less<>> tracked_;
};

}  // namespace snapvm::filetree
