// The host's directory: its repository, its files and its ignore rules.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "clients/cli/worktree/local_files.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli::worktree {

// A repository's work tree, or a plain directory. Paths are absolute.
struct Host {
  std::string root;
  // Empty for a plain directory, as all that follows is.
  std::string git_directory;
  // What its linked work trees share.
  std::string common_directory;
  // The commit. Empty on a branch that has none yet.
  std::string head;
  // Such as "refs/heads/main". Empty if HEAD is detached.
  std::string branch;
  std::string format = "sha1";

  bool is_repository() const { return !git_directory.empty(); }
  Git git() const { return Git::ForUser(root); }
};

// Whether a canonical path is the user's home directory, or above it.
bool HoldsHome(const std::string& directory);

// The repository that `directory` is in, unless it ignores that directory or holds the home
// directory, as one for dotfiles does. Else the directory.
StatusOr<Host> FindHost(const std::string& directory);

struct Listing {
  Host host;
  // The sizes of the regular files and links that git does not ignore, by path.
  std::map<std::string, uint64_t> files;
  // Submodules and other repositories inside it. Their files are in `files`.
  Words nested;
  v1::PathFilter filter;
};

StatusOr<Listing> ListHost(const Host& host, Scratch& scratch);

// Those of `paths` that `filter` hides by its ignore rules.
StatusOr<std::set<std::string>> FindIgnored(const v1::PathFilter& filter, const Words& paths,
                                            Scratch& scratch);

// The rules of core.excludesFile, and then those of info/exclude.
StatusOr<Words> ReadExcludes(const Host& host);

// Whether a name is that of a version control system's own directory, as any file system reads it.
bool IsRepositoryName(std::string_view name);

// In lower case, and without what NTFS and HFS+ overlook.
std::string FoldName(std::string_view name);

}  // namespace snapvm::cli::worktree
