// The ways in which a repository's own configuration leads git into its work tree.
#pragma once

#include <map>
#include <set>
#include <string>

#include "clients/cli/worktree/listing.h"

namespace snapvm::cli::worktree {

struct HostConfig {
  // Files and directories that git runs or reads settings from, each with the reason. They are from
  // the root, as FoldPath gives them, and need not exist.
  std::map<std::string, std::string> sensitive;
  // Words in a .gitattributes that select a program: "filter=lfs", and macros for such words.
  std::set<std::string> drivers;
};

// Adds what the repository at `directory` says. That is `root`, or one inside it.
Status ReadHostConfig(const std::string& root, const std::string& directory, HostConfig& config);

// Those of `paths` whose attributes select a filter that is configured, each with its name.
StatusOr<std::map<std::string, std::string>> FindFilters(const Host& host,
                                                         const std::set<std::string>& paths);

// FoldName of each part.
std::string FoldPath(const std::string& path);

// The words of a line of .gitattributes, or of a command.
Words SplitWords(std::string_view line, std::string_view separators = " \t\r");

}  // namespace snapvm::cli::worktree
