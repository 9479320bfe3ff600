#include "clients/cli/image/apt.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli {
namespace {

// Depends on the package of the newest release.
constexpr char kKernelPackage[] = "linux-image-cloud-amd64";

using Strings = std::vector<std::string>;
using Paragraph = std::map<std::string, std::string>;

std::vector<Paragraph> ParseParagraphs(std::string_view text) {
  std::vector<Paragraph> paragraphs;
  for (const absl::string_view block : absl::StrSplit(ToAbsl(text), "\n\n", absl::SkipEmpty())) {
    Paragraph& paragraph = paragraphs.emplace_back();
    for (const absl::string_view line : absl::StrSplit(block, '\n')) {
      const std::pair<std::string, std::string> field =
          absl::StrSplit(line, absl::MaxSplits(": ", 1));
      paragraph.insert(field);
    }
  }
  return paragraphs;
}

// "bookworm-security" and "bookworm-updates" are of "bookworm". "bookworm-backports" is not.
std::string SuiteOf(const std::string& release) {
  const bool follows = release.ends_with("-security") || release.ends_with("-updates");
  return follows ? release.substr(0, release.rfind('-')) : release;
}

void AddLine(Paragraph& target, Strings& lines) {
  if (target["Identifier"] != "Packages" || target["Component"].empty()) return;
  std::string line = Cat("deb [arch=amd64 signed-by=", kDebianKeyring, "] ", target["Repo-URI"],
                         " ", target["Release"], " ", target["Component"]);
  if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(std::move(line));
}

std::string HostSuite() {
  const std::string release = ReadFile("/etc/os-release", kMiB).value_or("");
  for (const absl::string_view line : absl::StrSplit(release, '\n')) {
    const Strings words = absl::StrSplit(line, absl::ByAnyChar("=\"'"), absl::SkipEmpty());
    if (words.size() == 2 && words[0] == "VERSION_CODENAME") return words[1];
  }
  return "";
}

// Runs apt's programs with the host's settings, but perhaps with sources and lists of our own.
// Changes nothing on the host, and needs no privilege.
class Apt {
 public:
  explicit Apt(const Workspace& workspace) : workspace_(workspace) {
    Set("Dir::Cache", workspace.path());
    Set("Dir::Cache::pkgcache", "packages.bin");
    Set("Dir::Cache::srcpkgcache", "");
  }

  StatusOr<std::string> Run(Strings argv) const {
    argv.insert(argv.begin() + 1, options_.begin(), options_.end());
    return workspace_.RunForText({.argv = std::move(argv), .package = "apt"});
  }

  Status UseSources(const Strings& lines) {
    const std::string path = workspace_.path() + "/sources.list";
    ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
    Set("Dir::Etc::SourceList", path);
    Set("Dir::Etc::SourceParts", "/dev/null");
    return WriteAll(file.get(), absl::StrJoin(lines, "\n") + "\n");
  }

  // From now on, goes by fresh lists in the workspace.
  Status FetchLists() {
    const std::string lists = workspace_.path() + "/lists";
    std::error_code ignored;
    std::filesystem::create_directories(lists + "/partial", ignored);
    Set("Dir::State::Lists", lists);
    Set("Acquire::Languages", "none");
    // The host's hooks are meant for the host's lists.
    const std::string no_hooks = workspace_.path() + "/no-hooks.conf";
    ASSIGN_OR_RETURN(const Fd file, OpenFile(no_hooks, O_WRONLY | O_CREAT | O_TRUNC));
    RETURN_IF_ERROR(WriteAll(file.get(), "#clear APT::Update;\n"));
    return Run({"apt-get", "--config-file", no_hooks, "--error-on=any", "update"}).status();
  }

  // Leaves only those sources in use.
  StatusOr<DebianSources> FindSources() {
    const std::string host_suite = HostSuite();
    ASSIGN_OR_RETURN(std::string targets, Run({"apt-get", "indextargets"}));
    DebianSources sources = SelectDebianSources(targets, host_suite);
    Status fetched;
    if (sources.lines.empty()) {
      // Those that are not Debian's fail its keyring's check, and get no lists.
      ASSIGN_OR_RETURN(targets, Run({"apt-get", "indextargets", "--no-release-info"}));
      Strings candidates;
      for (Paragraph& target : ParseParagraphs(targets)) {
        const std::string suite = SuiteOf(target["Release"]);
        if (suite == host_suite || suite.ends_with("stable") || suite == "testing" ||
            suite == "sid") {
          AddLine(target, candidates);
        }
      }
      RETURN_IF_ERROR(UseSources(candidates));
      fetched = FetchLists();
      ASSIGN_OR_RETURN(targets, Run({"apt-get", "indextargets"}));
      sources = SelectDebianSources(targets, host_suite);
    }
    if (sources.lines.empty()) {
      RETURN_IF_ERROR(Annotate(fetched, "none of this host's apt sources answered as Debian's"));
      return absl::FailedPreconditionError(
          "this host's apt sources name no Debian archive; add one under /etc/apt");
    }
    RETURN_IF_ERROR(UseSources(sources.lines));
    return sources;
  }

  StatusOr<std::string> DownloadKernel() const {
    ASSIGN_OR_RETURN(const std::string shown,
                     Run({"apt-cache", "--no-all-versions", "show", kKernelPackage}));
    std::vector<Paragraph> records = ParseParagraphs(shown);
    const std::string depends = records.empty() ? "" : records.front()["Depends"];
    const size_t start = depends.find("linux-image-");
    if (start == std::string::npos)
      return absl::NotFoundError(Cat("apt knows no ", kKernelPackage));
    const std::string package = depends.substr(start, depends.find_first_of(" ,", start) - start);
    RETURN_IF_ERROR(Run({"apt-get", "download", package}).status());
    std::error_code ignored;
    for (const auto& file : std::filesystem::directory_iterator(workspace_.path(), ignored)) {
      if (file.path().extension() == ".deb") return file.path().string();
    }
    return absl::NotFoundError(Cat("apt-get did not download ", package));
  }

 private:
  void Set(std::string_view key, std::string_view value) {
    options_.insert(options_.end(), {"-o", Cat(key, "=", value)});
  }

  const Workspace& workspace_;
  Strings options_;
};

}  // namespace

DebianSources SelectDebianSources(std::string_view targets, const std::string& preferred_suite) {
  std::vector<Paragraph> debian = ParseParagraphs(targets);
  std::erase_if(debian, [](Paragraph& target) {
    return target["Origin"] != "Debian" || target["Trusted"] != "yes";
  });
  DebianSources sources;
  for (Paragraph& target : debian) {
    const std::string& name = target["Codename"];
    if (target["Component"] != "main" || name.find('-') != std::string::npos) continue;
    if (sources.suite.empty() || name == preferred_suite) sources.suite = name;
  }
  for (Paragraph& target : debian) {
    if (SuiteOf(target["Codename"]) == sources.suite) AddLine(target, sources.lines);
  }
  return sources;
}

StatusOr<DebianSources> FindDebianSources(const Workspace& workspace) {
  return Apt(workspace).FindSources();
}

StatusOr<std::string> DownloadKernelPackage(const Workspace& workspace) {
  Apt apt(workspace);
  RETURN_IF_ERROR(apt.FindSources().status());
  if (StatusOr<std::string> path = apt.DownloadKernel(); path.ok()) return path;
  // Old lists name versions that the archive has dropped.
  RETURN_IF_ERROR(apt.FetchLists());
  return apt.DownloadKernel();
}

StatusOr<Strings> NetworkSettings(const Workspace& workspace) {
  ASSIGN_OR_RETURN(const std::string dump,
                   workspace.RunForText({.argv = {"apt-config", "dump", "--no-empty", "Acquire"},
                                         .package = "apt"}));
  Strings settings = {R"(Dir::Etc::netrc "/etc/apt/auth.conf";)",
                      R"(Dir::Etc::netrcparts "/etc/apt/auth.conf.d";)"};
  for (const absl::string_view line : absl::StrSplit(dump, '\n')) {
    const std::string key = absl::AsciiStrToLower(line);
    for (const char* kind : {"http", "check-", "forceipv", "retries"}) {
      if (key.starts_with(Cat("acquire::", kind))) settings.emplace_back(line);
    }
  }
  return settings;
}

}  // namespace snapvm::cli
