// A scratch repository, where all merging is done. It borrows the user's objects, and has no
// configuration, hook or attribute of anybody's.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "clients/cli/worktree/listing.h"

namespace snapvm::cli::worktree {

// The base's, ours and theirs, as in an index.
using Stages = std::array<Entry, 3>;
using Conflicts = std::map<std::string, Stages>;

// Both have the same paths.
struct TreeChange {
  Tree before;
  Tree after;
};

struct Merged {
  // With conflict markers.
  std::string tree;
  Conflicts conflicts;
};

// What conflict markers call the two sides.
struct Sides {
  std::string ours = "host";
  std::string theirs = "guest";
};

// Passes a blob's bytes to a sink.
using Source = std::function<Status(const Sink&)>;

// A "tree" or a "commit" below is an id. An empty one stands for a tree with no files.
class Objects {
 public:
  static StatusOr<Objects> Create(const Host& host, Words alternates, Scratch& scratch);

  const std::string& directory() const { return directory_; }
  const std::string& format() const { return format_; }

  // Stores the blobs that have been added first.
  StatusOr<std::string> Run(const Words& arguments, std::string_view input = "");
  StatusOr<Git> Flush();

  StatusOr<std::string> AddBlob(uint64_t size_bytes, const Source& source);
  StatusOr<Entry> AddFile(const std::string& path);
  // Calls `take` for each entry that exists.
  Status ReadBlobs(
      const Tree& tree,
      const std::function<Status(const std::string& path, const Source& source)>& take);
  // At most 16 MiB.
  StatusOr<std::string> ReadBlob(const std::string& id);
  StatusOr<std::set<std::string>> FindMissing(const Words& ids);
  StatusOr<bool> HasCommit(const std::string& id);
  // Also if they are the same. False if either is empty or missing.
  StatusOr<bool> IsAncestor(const std::string& commit, const std::string& of);

  StatusOr<std::string> WriteTree(const Tree& changes, const std::string& onto = "");
  // `identity` is as in a commit: "NAME <EMAIL> SECONDS ZONE".
  StatusOr<std::string> WriteCommit(const std::string& tree, const Words& parents,
                                    const std::string& identity, const std::string& message);
  StatusOr<TreeChange> Diff(const std::string& before, const std::string& after);
  StatusOr<Merged> MergeCommits(const std::string& ours, const std::string& theirs,
                                const Sides& sides = {});
  StatusOr<Merged> MergeTrees(const std::string& base, const std::string& ours,
                              const std::string& theirs, const Sides& sides = {});

  // Packs all that `wanted` leads to and `known` does not, with an index. Returns the path of both
  // without its extension, or nothing if there is no such object. Empty ids are skipped.
  StatusOr<std::string> Pack(const Words& wanted, const Words& known);

 private:
  Objects(std::string directory, std::string format)
      : directory_(std::move(directory)), format_(std::move(format)) {}

  StatusOr<std::string> TreeOf(const std::string& id);

  std::string directory_;
  std::string format_;
  std::string conflict_style_;
  // Input for `git fast-import`.
  Fd pending_;
};

// Input for `git update-index -z --index-info`.
std::string IndexInfo(const std::string& format, const Tree& changes,
                      const Conflicts& conflicts = {});

// From a mode and an id as git prints them.
Entry ParseEntry(std::string_view mode, const std::string& id);

// Takes in a line of `git ls-files --stage`.
void ParseStage(const std::string& line, Conflicts& conflicts, Tree& merged);

// The ids of the entries that exist.
Words IdsOf(const Tree& tree);

}  // namespace snapvm::cli::worktree
