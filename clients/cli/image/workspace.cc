#include "clients/cli/image/workspace.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli {
namespace {

constexpr int kHeldSignals[] = {SIGINT, SIGTERM, SIGHUP};
constexpr auto kTick = std::chrono::milliseconds(100);
constexpr auto kMaxRunTime = std::chrono::hours(2);
constexpr auto kTimeToCleanUp = std::chrono::seconds(30);

// A handler has no other way to say anything. gRPC's threads, which run already, rule out signalfd.
std::atomic<int> held_signal;

void Hold(int signal) { held_signal = signal; }

std::string Tail(int file) {
  struct stat info {};
  if (fstat(file, &info) != 0) return "";
  std::string text(std::min<uint64_t>(info.st_size, 16 * kKiB), '\0');
  return ReadExactlyAt(file, text, info.st_size - text.size()).ok() ? text : "";
}

std::string_view LastLine(std::string_view text) {
  text = ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
  return text.substr(text.rfind('\n') + 1);
}

std::vector<std::string> EnvironmentOf(const Tool& tool, const std::string& directory) {
  std::vector<std::string> variables = tool.environment.value_or(std::vector<std::string>());
  for (char** own = environ; !tool.environment && *own != nullptr; ++own) {
    variables.emplace_back(*own);
  }
  std::erase_if(variables, [](const std::string& entry) { return entry.starts_with("TMPDIR="); });
  variables.push_back("TMPDIR=" + directory);
  return variables;
}

// The program gets the chance to remove what only it can, such as files of its other users.
void Stop(const Child& child) {
  kill(-child.pid(), SIGTERM);
  child.Wait(After(kTimeToCleanUp)).IgnoreError();
  kill(-child.pid(), SIGKILL);
}

}  // namespace

std::string ErrorSummary(std::string_view log) {
  std::string text(LastLine(log));
  // Of apt's and mmdebstrap's errors, the first is the cause.
  for (absl::string_view line : absl::StrSplit(ToAbsl(log), '\n')) {
    if (absl::ConsumePrefix(&line, "E: ")) {
      text = std::string(line);
      break;
    }
  }
  // Programs in Go log `time="..." level=fatal msg="..."`.
  constexpr std::string_view kMessage = " msg=\"";
  if (const size_t at = text.find(kMessage); at != std::string::npos && text.ends_with('"')) {
    text.pop_back();
    text = absl::StrReplaceAll(text.erase(0, at + kMessage.size()), {{"\\\"", "\""}});
  }
  return Printable(text, 600);
}

Workspace::Workspace() {
  held_signal = 0;
  struct sigaction hold {};
  hold.sa_handler = Hold;
  hold.sa_flags = SA_RESTART;
  for (const int signal : kHeldSignals) {
    struct sigaction& earlier = earlier_actions_.emplace_back();
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler != SIG_IGN) sigaction(signal, &hold, nullptr);
  }
}

Workspace::~Workspace() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
  for (size_t i = 0; i < earlier_actions_.size(); ++i) {
    sigaction(kHeldSignals[i], &earlier_actions_[i], nullptr);
  }
  if (const int signal = held_signal.exchange(0); signal != 0) (void)raise(signal);
}

Status Workspace::CheckNoSignal() {
  return held_signal == 0 ? OkStatus() : absl::CancelledError("interrupted");
}

StatusOr<std::unique_ptr<Workspace>> Workspace::Create() {
  const char* chosen = std::getenv("TMPDIR");
  std::error_code ignored;
  const std::string parent = std::filesystem::absolute(
      chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp", ignored);
  std::unique_ptr<Workspace> workspace(new Workspace);
  std::string path = parent + "/snapctl-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    const int error = errno;
    return ErrnoError(error, Cat("make a scratch directory in ", Quoted(parent), " (see TMPDIR)"));
  }
  workspace->path_ = path;
  if (chmod(path.c_str(), 0711) != 0) return ErrnoError("open up the scratch directory");
  return workspace;
}

StatusOr<Fd> Workspace::Run(const Tool& tool) const {
  const std::string& program = tool.argv.front();
  if (!FindProgram(program).ok()) {
    return absl::FailedPreconditionError(
        Cat(program, " is not installed; install Debian's package ", tool.package));
  }
  if (held_signal != 0) return absl::CancelledError("interrupted");
  ASSIGN_OR_RETURN(Fd output, MakeScratchFile(path_));
  ASSIGN_OR_RETURN(const Fd log, MakeScratchFile(path_));
  // In a session of its own, since mmdebstrap signals its whole process group when it fails.
  ASSIGN_OR_RETURN(const Child child, Child::Spawn({.argv = tool.argv,
                                                    .environment = EnvironmentOf(tool, path_),
                                                    .fds = {-1, output.get(), log.get()},
                                                    .directory = path_,
                                                    .own_session = true}));
  const Deadline deadline = After(kMaxRunTime);
  StatusOr<int> exit_status;
  while (absl::IsDeadlineExceeded((exit_status = child.Wait(After(kTick))).status())) {
    if (held_signal != 0 || Clock::now() > deadline) {
      Stop(child);
      if (held_signal != 0) return absl::CancelledError("interrupted");
      return absl::DeadlineExceededError(
          Cat(program, " was stopped after the limit of ", FormatDuration(kMaxRunTime)));
    }
    if (tool.on_tick) tool.on_tick(LastLine(Tail(log.get())));
  }
  RETURN_IF_ERROR(exit_status.status());
  if (*exit_status != 0) {
    return absl::UnknownError(Cat(program, " failed: ", ErrorSummary(Tail(log.get()))));
  }
  if (lseek(output.get(), 0, SEEK_SET) != 0) return ErrnoError("rewind a scratch file");
  return output;
}

StatusOr<std::string> Workspace::RunForText(const Tool& tool) const {
  ASSIGN_OR_RETURN(const Fd output, Run(tool));
  return ReadToEnd(output.get(), 16 * kMiB);
}

}  // namespace snapvm::cli
