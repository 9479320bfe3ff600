// The rules of one .gitignore file, as gitignore(5) gives them.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace snapvm::filetree {

// Matching never backtracks past the latest wildcard, so a rule costs at most its length times the
// path's. Thread-safe.
class GitIgnore {
 public:
  // As in git, a malformed pattern is no error, and matches nothing.
  explicit GitIgnore(std::string_view content);

  // Whether the last rule that matches ignores the path, or nothing if none matches. `path` has the
  // names that lead to it from the file's directory. Its parents are not judged.
  std::optional<bool> Ignores(std::span<const std::string_view> path, bool is_directory) const;

 private:
  // A byte, `*`, or one of `sets_`.
  using Token = uint32_t;

  // What a pattern has between two slashes.
  struct Part {
    std::vector<Token> tokens;
    bool any_depth = false;  // `**`, which stands for any number of names.
  };

  struct Rule {
    std::vector<Part> parts;
    bool negated = false;
    bool directories_only = false;
    bool anchored = false;  // Otherwise it is for the path's last name.
  };

  void AddRule(std::string_view line);
  std::optional<std::vector<Part>> ParseParts(std::string_view pattern, bool anchored);
  bool Matches(const Part& part, std::string_view name) const;

  std::vector<Rule> rules_;
  std::vector<std::bitset<256>> sets_;
};

}  // namespace snapvm::filetree
