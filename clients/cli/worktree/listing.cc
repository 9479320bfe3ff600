#include "clients/cli/worktree/listing.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/worktree/copy_in.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

constexpr size_t kMaxFilterBytes = 2 * kMiB;

bool HasGitEntry(const std::string& directory) {
  struct stat status = {};
  return lstat((directory + "/.git").c_str(), &status) == 0;
}

// Empty if `directory` is in no repository.
StatusOr<std::string> FindTop(const std::string& directory) {
  StatusOr<std::string> top = Git::ForUser(directory).Line({"rev-parse", "--show-toplevel"});
  if (!top.ok() && absl::StrContains(top.status().message(), "not a git repository (or any")) {
    return std::string();
  }
  return top;
}

StatusOr<Host> DescribeRepository(const std::string& root) {
  Host host{.root = root};
  const Git git = host.git();
  ASSIGN_OR_RETURN(host.git_directory, git.Line({"rev-parse", "--absolute-git-dir"}));
  ASSIGN_OR_RETURN(host.common_directory,
                   git.Line({"rev-parse", "--path-format=absolute", "--git-common-dir"}));
  ASSIGN_OR_RETURN(host.format, git.Line({"rev-parse", "--show-object-format"}));
  ASSIGN_OR_RETURN(host.head, git.LineIfAny({"rev-parse", "--quiet", "--verify", "HEAD"}));
  ASSIGN_OR_RETURN(host.branch, git.LineIfAny({"symbolic-ref", "--quiet", "HEAD"}));
  return host;
}

bool IsInRepositoryDirectory(const std::string& path) {
  return std::ranges::any_of(Split(path, '/'), IsRepositoryName);
}

class HostLister {
 public:
  HostLister(Listing& listing, Scratch& scratch) : listing_(listing), scratch_(scratch) {}

  // `prefix` leads from the listing's root to `host`, and is empty or ends with a slash.
  Status Add(const Host& host, const std::string& prefix) {
    Git git = host.git();
    if (!host.is_repository()) {
      const std::string empty = scratch_.NewPath("empty");
      RETURN_IF_ERROR(MakeBareRepository(empty, host.format));
      git = git.With("GIT_DIR=" + empty).With("GIT_WORK_TREE=" + host.root);
    }
    ASSIGN_OR_RETURN(const Git::Result found,
                     git.Try({"ls-files", "-z", "--cached", "--others", "--exclude-standard"}));
    // git only warns of it, and goes on.
    if (found.status != 0 || absl::StrContains(found.errors, "could not open directory")) {
      return absl::FailedPreconditionError(
          Cat("cannot list all of ", Quoted(host.root), ": ",
              Printable(ToStd(absl::StripAsciiWhitespace(found.errors)), 300),
              "; make it readable, or name it in .gitignore"));
    }
    Words paths = Split(found.output, '\0');
    std::ranges::sort(paths);
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
    RETURN_IF_ERROR(AddRules(host, git, prefix, paths));
    if (!prefix.empty()) RETURN_IF_ERROR(DropIgnoredOutside(git, prefix, paths));
    for (std::string& path : paths) {
      if (path.ends_with('/')) path.pop_back();
      RETURN_IF_ERROR(AddPath(prefix + path));
    }
    return OkStatus();
  }

 private:
  Status AddRules(const Host& host, const Git& git, const std::string& prefix, const Words& paths) {
    ASSIGN_OR_RETURN(const Words excludes, ReadExcludes(host));
    for (const std::string& content : excludes) AddIgnoreFile(prefix, content);
    std::set<std::string> directories;
    const auto consider = [&](const std::string& path) {
      if (path.ends_with('/')) directories.insert(path);
      if (LeafOf(path) == ".gitignore") directories.insert(path.substr(0, path.rfind('/') + 1));
    };
    for (const std::string& path : paths) {
      if (!path.ends_with('/')) consider(path);
    }
    // A .gitignore counts though it ignores itself, as a virtual environment's does.
    ASSIGN_OR_RETURN(const std::string ignored, git.Run({"ls-files", "-z", "--others", "--ignored",
                                                         "--directory", "--exclude-standard"}));
    for (const std::string& path : Split(ignored, '\0')) consider(path);
    for (const std::string& directory : directories) {
      const StatusOr<struct stat> status = StatUnder(host.root, directory + ".gitignore");
      if (!status.ok() || !S_ISREG(status->st_mode)) continue;
      ASSIGN_OR_RETURN(const std::string content,
                       ReadIfThere(Cat(host.root, "/", directory, ".gitignore")));
      AddIgnoreFile(prefix + directory, content);
    }
    return OkStatus();
  }

  // A nested repository's git does not read the rules of the directories around it.
  Status DropIgnoredOutside(const Git& git, const std::string& prefix, Words& paths) {
    ASSIGN_OR_RETURN(const std::string others,
                     git.Run({"ls-files", "-z", "--others", "--exclude-standard"}));
    Words untracked = Split(others, '\0');
    for (std::string& path : untracked) path.insert(0, prefix);
    ASSIGN_OR_RETURN(const auto ignored, FindIgnored(listing_.filter, untracked, scratch_));
    std::erase_if(paths, [&](const std::string& path) { return ignored.contains(prefix + path); });
    return OkStatus();
  }

  void AddIgnoreFile(std::string directory, const std::string& content) {
    if (content.empty()) return;
    if (!directory.empty()) directory.pop_back();
    v1::PathFilter::IgnoreFile& file = *listing_.filter.add_ignore_files();
    file.set_directory(std::move(directory));
    file.set_content(content);
  }

  Status AddPath(const std::string& path) {
    if (IsInRepositoryDirectory(path)) return OkStatus();
    ASSIGN_OR_RETURN(const struct stat status, StatUnder(listing_.host.root, path));
    if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) listing_.files[path] = status.st_size;
    if (!S_ISDIR(status.st_mode)) return OkStatus();
    listing_.nested.push_back(path);
    const std::string directory = Cat(listing_.host.root, "/", path);
    if (!HasGitEntry(directory)) return OkStatus();
    ASSIGN_OR_RETURN(const Host inner, DescribeRepository(directory));
    return inner.git_directory == listing_.host.git_directory ? OkStatus() : Add(inner, path + "/");
  }

  Listing& listing_;
  Scratch& scratch_;
};

}  // namespace

bool HoldsHome(const std::string& directory) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : "/";
  }
  std::error_code ignored;
  const std::string real = std::filesystem::canonical(home, ignored);
  return directory == "/" || (real + "/").starts_with(directory + "/");
}

StatusOr<Host> FindHost(const std::string& directory) {
  std::error_code error;
  const std::string real = std::filesystem::canonical(directory, error);
  if (error) return filetree::PathError("read", directory, error.value());
  ASSIGN_OR_RETURN(const std::string top, FindTop(real));
  if (top.empty() || HoldsHome(top)) return Host{.root = real};
  if (top != real) {
    const Git git = Git::ForUser(real);
    ASSIGN_OR_RETURN(const std::string ignored, git.LineIfAny({"check-ignore", real}));
    if (!ignored.empty()) return Host{.root = real};
  }
  return DescribeRepository(top);
}

StatusOr<Words> ReadExcludes(const Host& host) {
  ASSIGN_OR_RETURN(std::string path,
                   host.git().LineIfAny({"config", "--type=path", "core.excludesFile"}));
  const char* config = std::getenv("XDG_CONFIG_HOME");
  const char* home = std::getenv("HOME");
  if (path.empty() && config != nullptr && *config != '\0') path = Cat(config, "/git/ignore");
  if (path.empty() && home != nullptr) path = Cat(home, "/.config/git/ignore");
  Words contents(2);
  ASSIGN_OR_RETURN(contents[0], ReadIfThere(std::filesystem::path(host.root) / path));
  if (host.is_repository()) {
    ASSIGN_OR_RETURN(contents[1], ReadIfThere(host.common_directory + "/info/exclude"));
  }
  return contents;
}

StatusOr<Listing> ListHost(const Host& host, Scratch& scratch) {
  Listing listing{.host = host};
  listing.filter.set_root(kGuestWorkTree);
  RETURN_IF_ERROR(HostLister(listing, scratch).Add(host, ""));
  Words paths;
  for (const auto& [path, size] : listing.files) paths.push_back(path);
  ASSIGN_OR_RETURN(const auto tracked, FindIgnored(listing.filter, paths, scratch));
  for (const std::string& path : tracked) listing.filter.add_tracked(path);
  if (listing.filter.ByteSizeLong() > kMaxFilterBytes) {
    return absl::ResourceExhaustedError(
        Cat("the ignore rules, with the names of the ", tracked.size(),
            " tracked files that they match, are over ", FormatSize(kMaxFilterBytes),
            "; 'git ls-files -ci --exclude-standard' lists those files"));
  }
  return listing;
}

StatusOr<std::set<std::string>> FindIgnored(const v1::PathFilter& filter, const Words& paths,
                                            Scratch& scratch) {
  if (paths.empty() || filter.ignore_files().empty()) return std::set<std::string>();
  std::map<std::string, std::string> rules;
  for (const v1::PathFilter::IgnoreFile& file : filter.ignore_files()) {
    // git skips a byte order mark only at the start of a file.
    const size_t mark = file.content().starts_with("\xef\xbb\xbf") ? 3 : 0;
    rules[file.directory()] += file.content().substr(mark) + "\n";
  }
  const std::string tree = scratch.NewPath("rules");
  const std::string repository = scratch.NewPath("empty");
  RETURN_IF_ERROR(MakeBareRepository(repository, "sha1"));
  for (const auto& [directory, content] : rules) {
    RETURN_IF_ERROR(WriteLocalFile(Cat(tree, "/", directory, "/.gitignore"), content));
  }
  std::string input;
  // A leading colon would begin a pathspec's magic.
  for (const std::string& path : paths) input += "./" + path + '\0';
  const Git git = Git::Isolated(repository).In(tree).With("GIT_WORK_TREE=" + tree);
  ASSIGN_OR_RETURN(const Git::Result result,
                   git.Try({"check-ignore", "--no-index", "--stdin", "-z"}, input));
  std::set<std::string> ignored;
  for (const std::string& path : Split(result.output, '\0')) ignored.insert(path.substr(2));
  for (const std::string& path : filter.tracked()) ignored.erase(path);
  return ignored;
}

std::string FoldName(std::string_view name) {
  std::string folded;
  for (size_t i = 0; i < name.size() && name[i] != ':'; ++i) {
    const std::string_view next = name.substr(i, 3);
    // The invisible characters that HFS+ skips: U+200C-200F, U+202A-202E, U+206A-206F and U+FEFF.
    if (next.size() == 3 &&
        ((next >= "\xe2\x80\x8c" && next <= "\xe2\x80\x8f") ||
         (next >= "\xe2\x80\xaa" && next <= "\xe2\x80\xae") ||
         (next >= "\xe2\x81\xaa" && next <= "\xe2\x81\xaf") || next == "\xef\xbb\xbf")) {
      i += 2;
      continue;
    }
    folded += absl::ascii_tolower(name[i]);
  }
  while (folded.ends_with('.') || folded.ends_with(' ')) folded.pop_back();
  return folded;
}

bool IsRepositoryName(std::string_view name) {
  return std::ranges::any_of(Split(name, '\\'), [](const std::string& part) {
    const std::string folded = FoldName(part);
    return folded == ".git" || folded == "git~1" || folded == ".hg" || folded == ".jj" ||
           folded == ".sl" || folded == ".svn";
  });
}

}  // namespace snapvm::cli::worktree
