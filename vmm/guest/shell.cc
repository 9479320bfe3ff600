#include "vmm/guest/shell.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "vmm/guest/launch.h"
#include "vmm/guest/program.h"

namespace snapvm::guest {
namespace {

using namespace std::chrono_literals;

constexpr char kSetUpFailed[] = "no";

// After an unclosed "$(", bash 5.2 corrupts its heap at the next quotation mark that it reads. A
// plain syntax error sets its parser right again, so one comes before each command, and no quotes.
constexpr char kResetParser[] = "\\command eval \\) || \\command :\n";

std::string ShellQuoted(const std::string& text) {
  return Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

// The lines that apply the command's directory and environment, if it has any.
StatusOr<std::string> SetUpLines(const api::CommandSpec& spec) {
  std::vector<std::string> steps;
  if (const std::string& directory = spec.directory(); !directory.empty()) {
    steps.push_back("\\command cd " +
                    ShellQuoted(directory[0] == '/' ? directory : "./" + directory));
  }
  for (const std::string& entry : spec.environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name.empty() || absl::ascii_isdigit(name[0]) ||
        !std::all_of(name.begin(), name.end(),
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
      return absl::InvalidArgumentError(Cat("a shell cannot have a variable named ", Quoted(name),
                                            "; use letters, digits and underscores"));
    }
    steps.push_back("\\command export " + ShellQuoted(entry));
  }
  return absl::StrJoin(steps, " &&\n");
}

}  // namespace

// The files through which the shell gets one command. They are removed with this.
class Shell::Script {
 public:
  Script(uint64_t number, const User& user)
      : stem_(Cat(kRunDirectory, "/command-", number)),
        marker_(Cat(":", number, ":")),
        user_(user) {}
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script() {
    for (const std::string& path : paths_) unlink(path.c_str());
  }

  // Makes the files, and returns what to tell the shell. `command` keeps the user's functions out
  // of it, and a POSIX shell from exiting at a syntax error; so no function may take that one name.
  // The status is asked for on a line of its own, since after some errors a shell drops the rest of
  // one.
  StatusOr<std::string> Prepare(Job& job, const api::CommandSpec& spec) {
    ASSIGN_OR_RETURN(const std::string out, AddOutput(job, ".out", api::Output::STDOUT));
    ASSIGN_OR_RETURN(const std::string err, AddOutput(job, ".err", api::Output::STDERR));
    ASSIGN_OR_RETURN(input_, Make(".in", spec.open_input() ? S_IFIFO : S_IFREG));
    ASSIGN_OR_RETURN(const std::string script, Write(".sh", absl::StrJoin(spec.argv(), " ")));
    std::string run = Cat("\\command . ", script, " 2>", err, " >", out, " <", input_);
    ASSIGN_OR_RETURN(const std::string set_up_lines, SetUpLines(spec));
    if (!set_up_lines.empty()) {
      ASSIGN_OR_RETURN(const std::string set_up, Write(".settings", set_up_lines));
      run = Cat("if \\command . ", set_up, " 2>", err, " >", out, "; then ", run,
                "; else \\command echo ", marker_, kSetUpFailed, "; fi");
    }
    return Cat(kResetParser, run, "\n_snapvm=$?; \\unset -f command; \\command echo ", marker_,
               "$_snapvm; \\unset _snapvm\n");
  }

  // Null until the shell has come to opening its end. Any sooner, input that was closed at once
  // would leave the shell waiting for a writer.
  std::shared_ptr<Fd> OpenInput() const {
    Fd input(open(input_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    return input.valid() ? std::make_shared<Fd>(std::move(input)) : nullptr;
  }

  const std::string& marker() const { return marker_; }

 private:
  StatusOr<std::string> Make(const char* suffix, mode_t type) {
    const std::string& path = paths_.emplace_back(stem_ + suffix);
    if (mknod(path.c_str(), type | 0600, 0) != 0 || lchown(path.c_str(), user_.uid, -1) != 0) {
      const int error = errno;
      return ErrnoError(error, Cat("cannot make the shell's files in ", kRunDirectory));
    }
    return path;
  }

  StatusOr<std::string> Write(const char* suffix, const std::string& lines) {
    ASSIGN_OR_RETURN(std::string path, Make(suffix, S_IFREG));
    ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_NONBLOCK));
    RETURN_IF_ERROR(Annotate(WriteAllAt(file.get(), lines + "\n", 0), path));
    return path;
  }

  StatusOr<std::string> AddOutput(Job& job, const char* suffix, api::Output::Stream stream) {
    ASSIGN_OR_RETURN(std::string path, Make(suffix, S_IFIFO));
    ASSIGN_OR_RETURN(Fd reader, OpenFile(path, O_RDONLY | O_NONBLOCK));
    // Without a writer, it would read as ended before the shell has opened it.
    ASSIGN_OR_RETURN(writers_.emplace_back(), OpenFile(path, O_WRONLY | O_NONBLOCK));
    job.AddOutput(std::move(reader), stream);
    return path;
  }

  const std::string stem_;
  const std::string marker_;
  const User user_;
  std::string input_;
  std::vector<std::string> paths_;
  std::vector<Fd> writers_;
};

api::Exit Shell::Run(Job& job, uint64_t number, const api::CommandSpec& spec,
                     const api::ImageConfig& defaults) {
  const bool died_while_idle = process_ && !alive();
  if (died_while_idle) *this = Shell();
  StatusOr<api::Exit> result = StartAndWatch(job, number, spec, defaults);
  api::Exit exit = result.ok() ? *std::move(result) : NotStarted(result.status());
  if (died_while_idle) {
    Explain(exit, Cat("the shell ", Quoted(spec.shell()), " had ended, and was started afresh"));
  }
  if (process_ && (!alive() || exit.cause() == api::Exit::TIMED_OUT || job.command().killed())) {
    *this = Shell();
    Explain(exit, Cat("the shell ", Quoted(spec.shell()),
                      " has ended, and its next command starts it afresh"));
  }
  return exit;
}

StatusOr<api::Exit> Shell::StartAndWatch(Job& job, uint64_t number, const api::CommandSpec& spec,
                                         const api::ImageConfig& defaults) {
  if (process_) {
    RETURN_IF_ERROR(TakeOwnCgroup(job.context().workload));
  } else {
    ASSIGN_OR_RETURN(std::optional<api::Exit> failed, Start(job.context(), spec, defaults));
    if (failed) return *std::move(failed);
  }
  Script script(number, user_);
  ASSIGN_OR_RETURN(const std::string order, script.Prepare(job, spec));
  RETURN_IF_ERROR(Annotate(WriteAll(stdin_.get(), order, Clock::now()), "cannot reach the shell"));
  job.Begin(spec);
  return Watch(job, script, spec);
}

StatusOr<std::optional<api::Exit>> Shell::Start(JobContext& context, const api::CommandSpec& spec,
                                                const api::ImageConfig& defaults) {
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(spec, defaults));
  ASSIGN_OR_RETURN(Pipe orders, MakePipeFor(launch.user, Direction::kFromAgent));
  ASSIGN_OR_RETURN(Pipe reports, MakePipeFor(launch.user, Direction::kToAgent));
  ASSIGN_OR_RETURN(std::unique_ptr<Cgroup> cgroup, context.workload.MakeCgroup());
  launch.stdio = {orders.read.get(), reports.write.get(), context.null_device.get()};
  launch.cgroup = cgroup->fd();
  LaunchFailure failure;
  for (const char* name : {"bash", "sh"}) {
    launch.argv = {name};
    launch.programs = ProgramPaths(launch, name);
    launch.programs.push_back(Cat("/bin/", name));
    process_ = context.reaper.Spawn(launch, failure);
    if (process_ || failure.stage != LaunchFailure::Stage::kFind) break;
  }
  if (!process_) {
    cgroup->MarkNotReusable();
    return ExitFor(launch, failure);
  }
  cgroup_ = std::move(cgroup);
  user_ = std::move(launch.user);
  stdin_ = std::move(orders.write);
  reports_ = std::move(reports.read);
  return std::nullopt;
}

Status Shell::TakeOwnCgroup(Workload& workload) {
  if (cgroup_->Processes() == std::vector{process_->pid()}) {
    // What ran out while the shell was idle is not this command's doing.
    cgroup_->TakeShortages();
    return OkStatus();
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Cgroup> cgroup, workload.MakeCgroup());
  RETURN_IF_ERROR(cgroup->Adopt(process_->pid()));
  cgroup_->MarkNotReusable();
  cgroup_ = std::move(cgroup);
  return OkStatus();
}

api::Exit Shell::Watch(Job& job, Script& script, const api::CommandSpec& spec) {
  Command::Controls controls{.pid = process_->pid(), .cgroup = cgroup_.get(), .shares_group = true};
  bool started = false;
  std::optional<std::string> report;
  std::optional<int> wait_status;
  for (Duration pause = 1ms; !report && !wait_status; pause = std::min<Duration>(2 * pause, 50ms)) {
    if (!started && (!spec.open_input() || (controls.input = script.OpenInput()))) {
      job.command().Started(std::exchange(controls, {}));
      started = true;
    }
    if (!job.Await({process_->ended_fd(), reports_.get()}, started ? kNoDeadline : After(pause))) {
      break;
    }
    wait_status = process_->wait_status();
    report = ReadReport(script.marker());
  }
  if (int status = 0; report) {
    wait_status = W_EXITCODE(absl::SimpleAtoi(*report, &status) ? status & 0xff : 125, 0);
  }
  api::Exit exit = job.EndCommand(wait_status, *process_, *cgroup_);
  if (report == kSetUpFailed) {
    exit.set_cause(api::Exit::NOT_STARTED);
    Explain(exit,
            Cat("the shell cannot ",
                spec.directory().empty() ? ""
                                         : Cat("enter the directory ", Quoted(spec.directory()),
                                               spec.environment().empty() ? "" : " or "),
                spec.environment().empty() ? "" : "set the variables"));
  }
  return exit;
}

std::optional<std::string> Shell::ReadReport(const std::string& marker) {
  // Traps may print here as well, so only the last of what came before is kept.
  constexpr size_t kKeptBytes = 64;
  char buffer[4096];
  const ssize_t got = read(reports_.get(), buffer, sizeof buffer);
  if (got == 0) reports_.Reset();
  if (got <= 0) return std::nullopt;
  unread_reports_.erase(0, unread_reports_.size() - std::min(unread_reports_.size(), kKeptBytes));
  unread_reports_.append(buffer, got);
  const size_t start = unread_reports_.find(marker);
  const size_t end = unread_reports_.find('\n', start);
  if (end == std::string::npos) return std::nullopt;
  return unread_reports_.substr(start + marker.size(), end - start - marker.size());
}

}  // namespace snapvm::guest
