// Files that tools act on when a directory is opened, entered, committed or pushed.
#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "clients/cli/worktree/guard.h"
#include "clients/cli/worktree/host_config.h"

namespace snapvm::cli::worktree {
namespace {

struct NotableKind {
  const char* reason;
  // For any one part of a path, in lower case.
  const char* names;
};

constexpr NotableKind kNotableKinds[] = {
    {"an editor may run it",
     ".vscode *.code-workspace .idea .run .zed .devcontainer .devcontainer.json .dir-locals.el "
     ".exrc .vimrc .lvimrc .nvim.lua .nvimrc .lazy.lua .helix *.sublime-project .gitpod.yml "
     "eslint.config.* .eslintrc.*js prettier.config.* .prettierrc.*js build.rs"},
    {"a shell or a debugger may run it in that directory",
     ".envrc .env .autoenv* mise.toml .mise.toml mise.local.toml .mise .tool-versions .rvmrc "
     "flake.nix shell.nix devenv.nix .gdbinit .lldbinit .rprofile .ghci .bashrc .zshrc .profile"},
    {"CI runs it",
     ".gitlab-ci.yml .gitlab .circleci .buildkite .travis.yml jenkinsfile azure-pipelines.y*ml "
     "bitbucket-pipelines.yml .drone.yml .woodpecker* .cirrus.yml appveyor.yml .appveyor.yml "
     "cloudbuild.y*ml .readthedocs.y*ml workflows actions"},
    {"git's hooks may run it",
     ".husky .githooks .pre-commit-config.y*ml lefthook*.y*ml .lefthook* .lintstagedrc* "
     "lint-staged.config.* .overcommit.yml"},
    {"git acts on it", ".gitattributes .lfsconfig .gitconfig"},
    {"a coding agent obeys it",
     ".claude .mcp.json .codex .cursor .cursorrules .gemini .windsurf .aider.conf.yml claude.md "
     "agents.md gemini.md opencode.json"},
    {"a package manager or a test runner may run it",
     "package.json .npmrc .yarnrc* .yarn .pnpmfile.cjs .cargo rust-toolchain* setup.py "
     "sitecustomize.py conftest.py *.pth gradlew gradle-wrapper.* mvnw .mvn"},
};

std::string NotableReason(const std::string& path) {
  static const std::vector<Words> patterns = [] {
    std::vector<Words> all;
    for (const NotableKind& kind : kNotableKinds) all.push_back(SplitWords(kind.names));
    return all;
  }();
  std::string parent;
  for (const std::string& part : Split(FoldPath(path), '/')) {
    const bool of_forge = parent == ".github" || parent == ".gitea" || parent == ".forgejo";
    parent = part;
    if ((part == "workflows" || part == "actions") && !of_forge) continue;
    for (size_t i = 0; i < patterns.size(); ++i) {
      for (const std::string& pattern : patterns[i]) {
        if (fnmatch(pattern.c_str(), part.c_str(), 0) == 0) return kNotableKinds[i].reason;
      }
    }
  }
  return "";
}

// Whether the next `run` could copy in what the present rules keep out.
StatusOr<bool> IgnoresLess(Job& job, const std::string& path, const Entry& entry) {
  if (job.host.root.empty()) return false;
  ASSIGN_OR_RETURN(const std::string present, ReadIfThere(Cat(job.host.root, "/", path)));
  const StatusOr<std::string> next = entry.exists() ? job.objects.ReadBlob(entry.id) : "";
  if (!next.ok()) return true;
  const auto rules = [](const std::string& text) {
    std::set<std::string> lines;
    for (std::string& line : SplitWords(text, "\r\n")) {
      if (!line.starts_with('#')) lines.insert(std::move(line));
    }
    return lines;
  };
  const std::set<std::string> before = rules(present);
  const std::set<std::string> after = rules(*next);
  return !std::ranges::includes(after, before) || std::ranges::any_of(after, [&](const auto& rule) {
    return rule.starts_with('!') && !before.contains(rule);
  });
}

}  // namespace

StatusOr<std::vector<Remark>> FindNotable(Job& job, const Writes& writes) {
  std::vector<Remark> notable;
  std::set<std::string> seen;
  for (const auto& [path, entry] : writes) {
    if (seen.contains(path)) continue;
    std::string reason = NotableReason(path);
    if (reason.empty() && LeafOf(path) == ".gitignore") {
      ASSIGN_OR_RETURN(const bool less, IgnoresLess(job, path, entry));
      if (less) reason = "it ignores less, so the next 'snapctl run' may copy more in";
    }
    if (reason.empty()) continue;
    seen.insert(path);
    notable.push_back({path, std::move(reason)});
  }
  return notable;
}

}  // namespace snapvm::cli::worktree
