#include "clients/cli/worktree/git_directory.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

std::string ConfigString(const std::string& text) {
  return Cat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
             "\"");
}

// `partial` is set if the repository lacks objects that a remote has promised.
StatusOr<std::string> MakeGuestConfig(const Host& host, bool& partial) {
  // A copy keeps sizes and modification times. With only those compared, the host's index is right
  // in the guest, and `git status` there reads no file.
  std::string config = ConfigHeading(host.format, /*bare=*/false) +
                       "\tlogallrefupdates = true\n\tcheckstat = minimal\n\ttrustctime = false\n";
  ASSIGN_OR_RETURN(const std::string all, host.git().Run({"config", "--list", "-z"}));
  for (const std::string& setting : Split(all, '\0')) {
    const size_t end = setting.find('\n');
    const std::string key = setting.substr(0, end);
    std::string value = end == std::string::npos ? "true" : setting.substr(end + 1);
    const size_t first = key.find('.');
    const size_t last = key.rfind('.');
    const std::string section = key.substr(0, first);
    const std::string name = key.substr(last + 1);
    const std::string subsection = first == last ? "" : key.substr(first + 1, last - first - 1);
    const std::string kind = Cat(section, subsection.empty() ? "." : ".*.", name);
    partial = partial || kind == "remote.*.promisor" || kind == "extensions.partialclone";
    if (kind == "remote.*.url" || kind == "branch.*.remote") {
      value = PublicUrl(value);
    } else if (kind != "user.name" && kind != "user.email" && kind != "core.autocrlf" &&
               kind != "core.eol" && kind != "core.filemode" && kind != "core.symlinks" &&
               kind != "remote.*.fetch" && kind != "remote.*.promisor" &&
               kind != "branch.*.merge") {
      continue;
    }
    // A remote may be named by its URL.
    if (value.empty() || PublicUrl(subsection) != subsection) continue;
    config += Cat("[", section, subsection.empty() ? "" : " " + ConfigString(subsection), "]\n\t",
                  name, " = ", ConfigString(value), "\n");
  }
  return config;
}

// Returns the ids that they name, one a line.
StatusOr<std::string> SendRefs(const Host& host, TreeSender& sender) {
  ASSIGN_OR_RETURN(const std::string refs,
                   host.git().Run({"for-each-ref", "--format=%(objectname) %(refname) %(symref)",
                                   "refs/heads", "refs/tags", "refs/remotes"}));
  std::string packed;
  std::string tips = host.head.empty() ? "" : host.head + "\n";
  for (const std::string& line : Split(refs, '\n')) {
    const Words words = Split(line, ' ');
    if (words.size() == 3) {
      RETURN_IF_ERROR(sender.AddText(".git/" + words[1], Cat("ref: ", words[2], "\n")));
    } else if (words.size() == 2) {
      packed += Cat(words[0], " ", words[1], "\n");
      tips += words[0] + "\n";
    }
  }
  RETURN_IF_ERROR(sender.AddText(".git/packed-refs", packed));
  RETURN_IF_ERROR(sender.AddText(".git/HEAD",
                                 (host.branch.empty() ? host.head : "ref: " + host.branch) + "\n"));
  return tips;
}

// Rewrites a copy without the parts that refer to the host. Returns a Git that uses it.
StatusOr<Git> SendIndex(const Host& host, Scratch& scratch, TreeSender& sender) {
  const std::string copy = scratch.NewPath("index");
  const Git git = host.git().With("GIT_INDEX_FILE=" + copy);
  ASSIGN_OR_RETURN(const bool has_index, CopyIndex(host.git_directory + "/index", copy));
  if (!has_index) return git;
  RETURN_IF_ERROR(git.Run({"-c", "index.sparse=false", "update-index", "--no-split-index",
                           "--no-untracked-cache", "--no-fsmonitor", "--clear-resolve-undo",
                           "--force-write-index"})
                      .status());
  RETURN_IF_ERROR(sender.AddFile(".git/index", copy));
  return git;
}

// Only what `tips` and the index lead to: no stash, and nothing that was once added and dropped.
Status SendHistory(const Git& git, const std::string& tips, bool partial, Scratch& scratch,
                   TreeSender& sender) {
  const std::string missing = partial ? "--missing=allow-promisor" : "--missing=error";
  ASSIGN_OR_RETURN(const Fd input, MakeMemoryFile("tips", tips));
  ASSIGN_OR_RETURN(const Fd objects, CreateLocalFile(scratch.NewPath("objects")));
  RETURN_IF_ERROR(git.Stream(
      {"rev-list", "--objects", missing, "--single-worktree", "--indexed-objects", "--stdin"},
      input.get(), objects.get()));
  ASSIGN_OR_RETURN(const std::string format, git.Line({"rev-parse", "--show-object-format"}));
  ASSIGN_OR_RETURN(const std::string source,
                   git.Line({"rev-parse", "--path-format=absolute", "--git-path", "objects"}));
  // In the user's repository, git would write its temporary files there.
  const std::string packer = scratch.NewPath("packer");
  RETURN_IF_ERROR(MakeBareRepository(packer, format, {source}));
  RETURN_IF_ERROR(Git::Isolated(packer).Stream({"pack-objects", "--quiet", "--delta-base-offset",
                                                "--window=0", "--non-empty", "objects/pack/pack"},
                                               objects.get(), -1));
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(packer + "/objects/pack", error)) {
    const std::string name = ".git/objects/pack/" + file.path().stem().string();
    RETURN_IF_ERROR(sender.AddFile(name + file.path().extension().string(), file.path().string()));
    if (partial && file.path().extension() == ".pack") {
      RETURN_IF_ERROR(sender.AddText(name + ".promisor", ""));
    }
  }
  return error ? filetree::PathError("read", packer, error.value()) : OkStatus();
}

}  // namespace

std::string PublicUrl(const std::string& url) {
  const size_t scheme = url.find("://");
  // A remote helper takes any text.
  if (url.find("::") < std::min(scheme, url.find('['))) return "";
  const std::string start = scheme == std::string::npos ? "" : url.substr(0, scheme + 3);
  std::string rest = url.substr(start.size());
  // The last one, since a password may have been written with a slash or an @ in it.
  if (const size_t at = rest.rfind('@'); at != std::string::npos) {
    const bool ssh = start.empty() || start == "ssh://";
    if (!ssh || rest.find(':') < at) rest.erase(0, at + 1);
  }
  return start + rest.substr(0, rest.find_first_of("?#"));
}

Status SendGitDirectory(const Host& host, Scratch& scratch, TreeSender& sender) {
  for (const char* directory : {".git/objects/pack", ".git/refs/heads", ".git/refs/tags"}) {
    RETURN_IF_ERROR(sender.AddDirectory(directory));
  }
  bool partial = false;
  ASSIGN_OR_RETURN(const std::string config, MakeGuestConfig(host, partial));
  RETURN_IF_ERROR(sender.AddText(".git/config", config));
  ASSIGN_OR_RETURN(const Words excludes, ReadExcludes(host));
  RETURN_IF_ERROR(sender.AddText(".git/info/exclude", Cat(excludes[0], "\n", excludes[1])));
  ASSIGN_OR_RETURN(const std::string shallow, ReadIfThere(host.common_directory + "/shallow"));
  if (!shallow.empty()) RETURN_IF_ERROR(sender.AddText(".git/shallow", shallow));
  ASSIGN_OR_RETURN(const std::string tips, SendRefs(host, sender));
  ASSIGN_OR_RETURN(const Git git, SendIndex(host, scratch, sender));
  return SendHistory(git, tips, partial, scratch, sender);
}

}  // namespace snapvm::cli::worktree
