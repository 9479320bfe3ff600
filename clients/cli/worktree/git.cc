#include "clients/cli/worktree/git.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/image/workspace.h"

namespace snapvm::cli::worktree {
namespace {

constexpr auto kMaxGitTime = std::chrono::hours(1);
constexpr uint64_t kMaxGitOutputBytes = kGiB;

const Words& CommonVariables() {
  static const Words variables = {"LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1",
                                  "GIT_NO_REPLACE_OBJECTS=1", "GIT_TERMINAL_PROMPT=0"};
  return variables;
}

// Most of git's variables would point it at another repository, as they do inside a hook.
bool IsPassedToGit(std::string_view variable) {
  if (!variable.starts_with("GIT_")) return !variable.starts_with("LC_ALL=");
  return variable.starts_with("GIT_CONFIG_") || variable.starts_with("GIT_AUTHOR_") ||
         variable.starts_with("GIT_COMMITTER_") || variable.starts_with("GIT_CEILING_") ||
         variable.starts_with("GIT_EXEC_PATH=");
}

uint64_t SizeOfOutput(int file) {
  struct stat status = {};
  return fstat(file, &status) == 0 ? status.st_size : 0;
}

StatusOr<std::string> ReadOutput(int file, uint64_t max_bytes) {
  std::string text(std::min(SizeOfOutput(file), max_bytes), '\0');
  RETURN_IF_ERROR(ReadExactlyAt(file, text, 0));
  return text;
}

Status GitFailure(const Words& arguments, const Git::Result& result) {
  size_t verb = 0;
  while (arguments[verb] == "-c") verb += 2;
  return absl::FailedPreconditionError(
      Cat("git ", arguments[verb],
          " failed: ", Printable(ToStd(absl::StripAsciiWhitespace(result.errors)), 600)));
}

}  // namespace

Git Git::ForUser(std::string directory) {
  Git git;
  git.directory_ = std::move(directory);
  git.environment_ = CommonVariables();
  for (char** own = environ; *own != nullptr; ++own) {
    if (IsPassedToGit(*own)) git.environment_.emplace_back(*own);
  }
  return git;
}

Git Git::Isolated(const std::string& git_directory) {
  Git git;
  git.directory_ = git_directory;
  git.environment_ = CommonVariables();
  const char* path = std::getenv("PATH");
  // The last bounds what an object that lies about its size can take.
  git.environment_.insert(
      git.environment_.end(),
      {Cat("PATH=", path != nullptr ? path : "/usr/bin:/bin"), "GIT_DIR=" + git_directory,
       "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
       "GIT_ALLOC_LIMIT=2g"});
  return git;
}

Git Git::With(std::string variable) const {
  Git git = *this;
  git.environment_.push_back(std::move(variable));
  return git;
}

Git Git::In(std::string directory) const {
  Git git = *this;
  git.directory_ = std::move(directory);
  return git;
}

Git Git::Uninterruptible() const {
  Git git = *this;
  git.interruptible_ = false;
  return git;
}

StatusOr<Git::Result> Git::Spawn(const Words& arguments, int input, int output,
                                 bool in_memory) const {
  if (!FindProgram("git").ok()) {
    return absl::FailedPreconditionError("git is not installed here; install the package 'git'");
  }
  if (interruptible_) RETURN_IF_ERROR(Workspace::CheckNoSignal());
  Words argv = {"git",
                "-c",
                "core.hooksPath=/dev/null",
                "-c",
                "core.fsmonitor=false",
                "-c",
                "protocol.allow=never"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(const Fd errors, MakeMemoryFile("git-errors", ""));
  if (input >= 0) lseek(input, 0, SEEK_SET);
  ASSIGN_OR_RETURN(const Child child, Child::Spawn({.argv = std::move(argv),
                                                    .environment = environment_,
                                                    .fds = {input, output, errors.get()},
                                                    .directory = directory_,
                                                    .own_session = true}));
  const Deadline deadline = After(kMaxGitTime);
  while (true) {
    const StatusOr<int> status = child.Wait(After(std::chrono::milliseconds(50)));
    if (SizeOfOutput(errors.get()) + (in_memory ? SizeOfOutput(output) : 0) > kMaxGitOutputBytes) {
      return absl::ResourceExhaustedError(
          Cat("git printed more than ", FormatSize(kMaxGitOutputBytes)));
    }
    if (status.ok()) {
      ASSIGN_OR_RETURN(std::string text, ReadOutput(errors.get(), 4 * kKiB));
      return Result{.status = *status, .errors = std::move(text)};
    }
    if (!absl::IsDeadlineExceeded(status.status())) return status.status();
    if (Clock::now() > deadline) {
      return absl::DeadlineExceededError("git ran for over an hour");
    }
    if (interruptible_) RETURN_IF_ERROR(Workspace::CheckNoSignal());
  }
}

StatusOr<Git::Result> Git::Try(const Words& arguments, std::string_view input) const {
  ASSIGN_OR_RETURN(const Fd in, MakeMemoryFile("git-input", input));
  ASSIGN_OR_RETURN(const Fd out, MakeMemoryFile("git-output", ""));
  ASSIGN_OR_RETURN(Result result, Spawn(arguments, in.get(), out.get(), /*in_memory=*/true));
  ASSIGN_OR_RETURN(result.output, ReadOutput(out.get(), kMaxGitOutputBytes));
  if (result.status > 1) return GitFailure(arguments, result);
  return result;
}

StatusOr<std::string> Git::Run(const Words& arguments, std::string_view input) const {
  ASSIGN_OR_RETURN(Result result, Try(arguments, input));
  if (result.status != 0) return GitFailure(arguments, result);
  return std::move(result.output);
}

StatusOr<std::string> Git::Line(const Words& arguments, std::string_view input) const {
  ASSIGN_OR_RETURN(std::string line, Run(arguments, input));
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

StatusOr<std::string> Git::LineIfAny(const Words& arguments) const {
  ASSIGN_OR_RETURN(Result result, Try(arguments));
  if (result.status != 0) return std::string();
  if (result.output.ends_with('\n')) result.output.pop_back();
  return std::move(result.output);
}

Status Git::Stream(const Words& arguments, int input, int output) const {
  ASSIGN_OR_RETURN(const Result result, Spawn(arguments, input, output, /*in_memory=*/false));
  return result.status == 0 ? OkStatus() : GitFailure(arguments, result);
}

Words Split(std::string_view text, char separator) {
  return absl::StrSplit(ToAbsl(text), separator, absl::SkipEmpty());
}

}  // namespace snapvm::cli::worktree
