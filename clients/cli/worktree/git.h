// Runs the git program, with no shell, hook, pager or network.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::cli::worktree {

using Words = std::vector<std::string>;

// A run stops after an hour, past 1 GiB of output in memory, or at a signal that a Workspace holds.
class Git {
 public:
  struct Result {
    int status = 0;
    std::string output;
    std::string errors;
  };

  // Works in `directory` with the user's configuration.
  static Git ForUser(std::string directory);
  // Works in a bare repository of ours, with no other configuration.
  static Git Isolated(const std::string& git_directory);

  // A copy with one more "NAME=value".
  Git With(std::string variable) const;
  // A copy that works in `directory`.
  Git In(std::string directory) const;
  // A copy that a held signal does not stop.
  Git Uninterruptible() const;

  // For commands whose exit status, 0 or 1, is an answer.
  StatusOr<Result> Try(const Words& arguments, std::string_view input = "") const;
  // Standard output. Any status but 0 is an error that quotes git.
  StatusOr<std::string> Run(const Words& arguments, std::string_view input = "") const;
  // The same, without its last newline.
  StatusOr<std::string> Line(const Words& arguments, std::string_view input = "") const;
  // The same, but empty for status 1, which is git's "there is none".
  StatusOr<std::string> LineIfAny(const Words& arguments) const;
  // For more than memory should hold. -1 is /dev/null. `input` is read from its start.
  Status Stream(const Words& arguments, int input, int output) const;

 private:
  StatusOr<Result> Spawn(const Words& arguments, int input, int output, bool in_memory) const;

  std::string directory_;
  Words environment_;
  bool interruptible_ = true;
};

// The parts of `text` that are not empty.
Words Split(std::string_view text, char separator);

}  // namespace snapvm::cli::worktree
