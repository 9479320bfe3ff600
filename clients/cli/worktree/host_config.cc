#include "clients/cli/worktree/host_config.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::cli::worktree {
namespace {

namespace fs = std::filesystem;

// Settings whose value is a command that git runs without being asked for it by name.
bool IsCommandSetting(const std::string& section, const std::string& name) {
  static const std::set<std::string> names = {
      "askpass", "clean", "cmd",     "command", "driver", "editor",     "external", "fsmonitor",
      "helper",  "pager", "process", "program", "smudge", "sshcommand", "textconv"};
  return section == "alias" || section == "pager" || names.contains(name);
}

class ConfigReader {
 public:
  ConfigReader(const std::string& root, const std::string& directory, HostConfig& config)
      : root_(root), directory_(directory), config_(config) {}

  Status Read() {
    const Git git = Git::ForUser(directory_);
    ASSIGN_OR_RETURN(const std::string all, git.Run({"config", "--list", "-z", "--show-origin"}));
    const Words fields = Split(all, '\0');
    Words attributes = {directory_ + "/.gitattributes"};
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      if (!fields[i].starts_with("file:")) continue;
      const fs::path origin = fs::path(directory_) / fields[i].substr(5);
      Protect(origin, "git's configuration includes it");
      const size_t end = fields[i + 1].find('\n');
      if (end == std::string::npos) continue;
      AddSetting(origin, fields[i + 1].substr(0, end), fields[i + 1].substr(end + 1), attributes);
    }
    const StatusOr<std::string> common =
        git.Line({"rev-parse", "--path-format=absolute", "--git-common-dir"});
    if (common.ok()) {
      Protect(*common, "it is in the repository's own directory");
      ProtectHooks(*common + "/hooks");
      attributes.push_back(*common + "/info/attributes");
    }
    attributes.push_back(Expand("~/.config/git/attributes"));
    return AddMacros(attributes);
  }

 private:
  static std::string Expand(const std::string& path) {
    const char* home = std::getenv("HOME");
    return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
  }

  void AddSetting(const fs::path& origin, const std::string& key, const std::string& value,
                  Words& attributes) {
    const size_t first = key.find('.');
    const size_t last = key.rfind('.');
    const std::string section = key.substr(0, first);
    const std::string name = key.substr(last + 1);
    const fs::path path = fs::path(directory_) / Expand(value);
    if (key == "core.hookspath" && !value.empty()) {
      ProtectHooks(path);
      // Each of husky's hooks runs the file of its name in the directory above.
      if (value.ends_with("/_")) ProtectHooks(path.parent_path());
    } else if (key == "core.attributesfile") {
      Protect(path, "git reads attributes from it");
      attributes.push_back(path);
    } else if (name == "path" && (section == "include" || section == "includeif")) {
      Protect(origin.parent_path() / Expand(value), "git's configuration includes it");
    } else if (IsCommandSetting(section, name)) {
      if (first != last && (section == "filter" || section == "diff" || section == "merge")) {
        config_.drivers.insert(Cat(section, "=", key.substr(first + 1, last - first - 1)));
      }
      for (const std::string& word : SplitWords(value, " \t\n\"'!;|&<>()")) {
        const fs::path named = fs::path(directory_) / Expand(word);
        std::error_code ignored;
        // A program that is not there yet is known by its slash. In an alias, that may be a branch.
        const bool is_path = section != "alias" && word.find('/') != std::string::npos;
        if (fs::is_regular_file(named, ignored) || (is_path && !fs::is_directory(named, ignored))) {
          Protect(named, Cat("git runs it for ", Printable(key)));
        }
      }
    }
  }

  void ProtectHooks(const fs::path& hooks) {
    constexpr char kReason[] = "git runs hooks from there";
    Protect(hooks, kReason);
    std::error_code ignored;
    for (const auto& hook : fs::directory_iterator(hooks, ignored)) {
      if (hook.is_symlink(ignored)) Protect(hook.path(), kReason);
    }
    // Hooks in the root itself can only be known by their names.
    if (!fs::equivalent(hooks, root_, ignored)) return;
    for (const std::string& name : SplitWords(
             "applypatch-msg commit-msg fsmonitor-watchman post-applypatch post-checkout "
             "post-commit post-index-change post-merge post-rewrite pre-applypatch pre-auto-gc "
             "pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg "
             "reference-transaction sendemail-validate")) {
      config_.sensitive.emplace(name, kReason);
    }
  }

  // Both the path and wherever links lead it, though they may dangle.
  void Protect(fs::path path, const std::string& reason) {
    std::error_code ignored;
    for (int links = 0; links < 40; ++links) {
      for (const fs::path& form : {path.lexically_normal(), fs::weakly_canonical(path, ignored)}) {
        if (!form.string().starts_with(root_ + "/")) continue;
        const std::string folded = FoldPath(form.string().substr(root_.size()));
        if (!folded.empty()) config_.sensitive.emplace(folded, reason);
      }
      if (!fs::is_symlink(path, ignored)) return;
      path = path.parent_path() / fs::read_symlink(path, ignored);
    }
  }

  Status AddMacros(const Words& files) {
    std::vector<Words> macros;
    for (const std::string& file : files) {
      ASSIGN_OR_RETURN(std::string text, ReadIfThere(file));
      if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
      for (const std::string& line : Split(text, '\n')) {
        Words words = SplitWords(line);
        if (!words.empty() && words[0].starts_with("[attr]")) macros.push_back(std::move(words));
      }
    }
    const auto is_driver = [&](const std::string& word) { return config_.drivers.contains(word); };
    for (size_t count = 0; count != config_.drivers.size();) {
      count = config_.drivers.size();
      for (const Words& macro : macros) {
        if (std::ranges::any_of(macro, is_driver)) config_.drivers.insert(macro[0].substr(6));
      }
    }
    return OkStatus();
  }

  const std::string& root_;
  const std::string& directory_;
  HostConfig& config_;
};

}  // namespace

Status ReadHostConfig(const std::string& root, const std::string& directory, HostConfig& config) {
  return ConfigReader(root, directory, config).Read();
}

StatusOr<std::map<std::string, std::string>> FindFilters(const Host& host,
                                                         const std::set<std::string>& paths) {
  std::map<std::string, std::string> filters;
  if (paths.empty()) return filters;
  HostConfig config;
  RETURN_IF_ERROR(ReadHostConfig(host.root, host.root, config));
  if (config.drivers.empty()) return filters;
  std::string input;
  for (const std::string& path : paths) input += path + '\0';
  ASSIGN_OR_RETURN(const std::string output,
                   host.git().Run({"check-attr", "--stdin", "-z", "filter"}, input));
  // The path, the attribute and its value, which may be empty.
  const Words fields = absl::StrSplit(output, '\0');
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    if (config.drivers.contains("filter=" + fields[i + 2])) filters[fields[i]] = fields[i + 2];
  }
  return filters;
}

std::string FoldPath(const std::string& path) {
  Words parts = Split(path, '/');
  for (std::string& part : parts) part = FoldName(part);
  return absl::StrJoin(parts, "/");
}

Words SplitWords(std::string_view line, std::string_view separators) {
  std::string text(line);
  std::ranges::replace_if(
      text, [&](char c) { return separators.find(c) != std::string_view::npos; }, '\0');
  return Split(text, '\0');
}

}  // namespace snapvm::cli::worktree
