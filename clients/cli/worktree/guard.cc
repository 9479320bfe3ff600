#include "clients/cli/worktree/guard.h"

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/worktree/host_config.h"
#include "filetree/directory.h"
#include "filetree/entry.h"

namespace snapvm::cli::worktree {
namespace {

constexpr size_t kMaxAttributesBytes = kMiB;

class Guard {
 public:
  explicit Guard(Job& job) : job_(job), root_(job.host.root) {}

  Status Prepare(const Writes& writes) {
    std::set<std::string> directories;
    Tree wanted;
    for (const auto& [path, entry] : writes) {
      for (std::string& parent : ParentsOf(path)) directories.insert(std::move(parent));
      if (entry.exists()) AddName(path);
      if (entry.mode == Entry::kLink ||
          (IsAttributes(path) && entry.exists() && entry.mode != Entry::kSubmodule)) {
        wanted[entry.id] = entry;
      }
    }
    RETURN_IF_ERROR(job_.objects.ReadBlobs(wanted, [&](const std::string& id, const Source& read) {
      return read([&](std::string_view piece) {
        if (contents_[id].size() <= kMaxAttributesBytes) contents_[id] += piece;
        return OkStatus();
      });
    }));
    for (const auto& [path, entry] : writes) {
      if (entry.mode == Entry::kLink) links_[path] = contents_[entry.id];
    }
    if (root_.empty()) return OkStatus();
    RETURN_IF_ERROR(AddNamesInGit());
    RETURN_IF_ERROR(ReadHostConfig(root_, root_, config_));
    for (const std::string& directory : directories) {
      if (!IsOnHost(directory + "/.git")) continue;
      RETURN_IF_ERROR(ReadHostConfig(root_, Cat(root_, "/", directory), config_));
    }
    return OkStatus();
  }

  // Empty if it is safe.
  StatusOr<std::string> Check(const std::string& path, const Entry& entry) {
    if (!filetree::CheckEntryName(path).ok()) return std::string("it is no path in a work tree");
    if (std::ranges::any_of(Split(path, '/'), IsRepositoryName)) {
      return std::string("it is in a repository's own directory");
    }
    const std::string folded = FoldPath(path);
    const std::string leaf = FoldName(LeafOf(path));
    if (entry.mode == Entry::kSubmodule || leaf == ".gitmodules" || leaf.starts_with("gitmod~") ||
        leaf.starts_with("gi7eba~")) {
      return std::string("it changes a submodule");
    }
    if (std::string reason = SensitiveReason(folded); !reason.empty()) return reason;
    if (!entry.exists()) return std::string();
    if (IsInBareRepository(path)) {
      return std::string("git would take its directory for a repository, and obey its settings");
    }
    if (entry.mode == Entry::kLink) {
      if (leaf == ".gitignore" || leaf == ".gitattributes" || leaf == ".mailmap") {
        return std::string("git takes no link by that name");
      }
      if (StaysInside(path, contents_[entry.id])) return std::string();
      return Cat("it is a link to ", Quoted(contents_[entry.id]),
                 ", which may lead outside the work tree");
    }
    return IsAttributes(path) ? CheckAttributes(path, contents_[entry.id]) : std::string();
  }

 private:
  static bool IsAttributes(const std::string& path) {
    return FoldName(LeafOf(path)) == ".gitattributes";
  }

  void AddName(const std::string& path) {
    for (std::string& part : ParentsOf(FoldPath(path) + "/")) {
      const std::string_view leaf = LeafOf(part);
      if (leaf == "head" || leaf == "commondir" || leaf == "objects" || leaf == "refs") {
        added_.insert(std::move(part));
      }
    }
  }

  // What the work tree lacks may be only a `git restore` or a merge away.
  Status AddNamesInGit() {
    if (!job_.host.is_repository()) return OkStatus();
    ASSIGN_OR_RETURN(const std::string tracked, job_.host.git().Run({"ls-files", "-z"}));
    for (const std::string& path : Split(tracked, '\0')) AddName(path);
    for (const Transfer& transfer : job_.journal.transfers()) {
      for (const std::string& path : transfer.committed) AddName(path);
      if (!transfer.to_branch) continue;
      for (const auto& [path, entry] : transfer.files) {
        if (entry.exists()) AddName(path);
      }
    }
    return OkStatus();
  }

  bool IsOnHost(const std::string& path) const {
    if (root_.empty()) return false;
    const StatusOr<struct stat> status = StatUnder(root_, path);
    return status.ok() && status->st_mode != 0;
  }

  std::string SensitiveReason(const std::string& folded) const {
    const auto& sensitive = config_.sensitive;
    for (const std::string& part : ParentsOf(folded + "/")) {
      if (const auto found = sensitive.find(part); found != sensitive.end()) return found->second;
    }
    // A link in place of a parent would lead git elsewhere.
    const auto below = sensitive.lower_bound(folded + "/");
    return below != sensitive.end() && below->first.starts_with(folded + "/") ? below->second : "";
  }

  // git needs no more than these names to see a repository, when it is run in that directory.
  bool LooksLikeRepository(const std::string& directory) {
    const auto [known, is_new] = repositories_.emplace(directory, false);
    const auto has = [&](const char* name) {
      const std::string path = filetree::JoinPath(directory, name);
      return added_.contains(FoldPath(path)) || IsOnHost(path);
    };
    if (is_new)
      known->second = has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
    return known->second;
  }

  bool IsInBareRepository(const std::string& path) {
    static const std::set<std::string> parts = {"commondir", "config",  "head",
                                                "hooks",     "objects", "refs"};
    if (parts.contains(FoldName(path.substr(0, path.find('/')))) && LooksLikeRepository("")) {
      return true;
    }
    return std::ranges::any_of(ParentsOf(path),
                               [&](const auto& parent) { return LooksLikeRepository(parent); });
  }

  bool StaysInside(const std::string& path, const std::string& target) const {
    if (target.empty() || target.size() > filetree::kMaxPathBytes ||
        target.find('\0') != std::string::npos) {
      return false;
    }
    // After a name, ".." goes wherever a later change to that name makes it go.
    bool named = false;
    for (const std::string& part : Split(target, '/')) {
      if (part == ".." && named) return false;
      named = named || (part != ".." && part != ".");
    }
    std::string here = path;
    std::deque<std::string> left;
    const auto go_up = [&] {
      here.erase(here.size() - std::min(here.size(), LeafOf(here).size() + 1));
    };
    std::string link = target;
    for (int links = 0; !link.empty(); ++links) {
      if (links == 40 || link.starts_with('/')) return false;
      const Words parts = Split(std::exchange(link, ""), '/');
      left.insert(left.begin(), parts.begin(), parts.end());
      go_up();
      for (; link.empty() && !left.empty(); left.pop_front()) {
        const std::string& part = left.front();
        if (IsRepositoryName(part) || (part == ".." && here.empty())) return false;
        if (part == "..") {
          go_up();
        } else if (part != ".") {
          here = filetree::JoinPath(here, part);
          link = LinkAt(here);
        }
      }
    }
    return true;
  }

  // Empty if there will be none.
  std::string LinkAt(const std::string& path) const {
    if (const auto found = links_.find(path); found != links_.end()) return found->second;
    if (!IsOnHost(path)) return "";
    const StatusOr<LocalFile> file = LocalFile::Open(Cat(root_, "/", path));
    return file.ok() ? file->link_target() : "";
  }

  StatusOr<std::string> CheckAttributes(const std::string& path, const std::string& content) const {
    if (config_.drivers.empty()) return std::string();
    if (content.size() > kMaxAttributesBytes) return std::string("it is too large to check");
    ASSIGN_OR_RETURN(const std::string present, ReadIfThere(Cat(root_, "/", path)));
    std::set<Words> known;
    for (const std::string& line : Split(present, '\n')) known.insert(SplitWords(line));
    for (const std::string& line : Split(content, '\n')) {
      if (line.starts_with('#') || known.contains(SplitWords(line))) continue;
      // An attribute may follow a quoted pattern with no space.
      for (const std::string& word : SplitWords(line, " \t\r\"")) {
        if (config_.drivers.contains(word)) {
          return Cat("with ", Quoted(word),
                     " it would have git run a program on the guest's files");
        }
      }
    }
    return std::string();
  }

  Job& job_;
  const std::string root_;
  HostConfig config_;
  // The folded paths that could be parts of a repository.
  std::set<std::string> added_;
  // The start of each link and .gitattributes, by id.
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::string> links_;
  std::map<std::string, bool> repositories_;
};

}  // namespace

StatusOr<std::vector<Remark>> FindUnsafe(Job& job, const Writes& writes) {
  std::vector<Remark> unsafe;
  if (writes.empty()) return unsafe;
  Guard guard(job);
  RETURN_IF_ERROR(guard.Prepare(writes));
  for (const auto& [path, entry] : writes) {
    ASSIGN_OR_RETURN(std::string reason, guard.Check(path, entry));
    if (!reason.empty()) unsafe.push_back({path, std::move(reason)});
  }
  return unsafe;
}

}  // namespace snapvm::cli::worktree
