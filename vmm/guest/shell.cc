#include "vmm/guest/shell.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "vmm/guest/launch.h"
#include "vmm/guest/program.h"
#include "vmm/guest/terminal.h"

namespace snapvm::guest {
namespace {

using namespace std::chrono_literals;

// A shell that has not dropped a killed command by then is killed too.
constexpr auto kAbortTimeout = 3s;

// The names of reports. Those of a command begin with its number.
constexpr char kLatestState[] = "state";
constexpr char kExitState[] = "exit";
constexpr char kSavedSuffix[] = ".saved";
constexpr char kStatusInfix[] = ".status.";
constexpr char kSetUpBegunSuffix[] = ".begun";
constexpr char kSetUpDoneSuffix[] = ".ready";

// After an unclosed "$(", bash 5.2 corrupts its heap at the next quotation mark that it reads. A
// plain syntax error sets its parser right again, so one comes before each command, before any
// quotes.
constexpr char kResetBashParser[] = "! \\eval \\)\n";

std::map<std::string, std::string> ByName(const std::vector<std::string>& environment) {
  std::map<std::string, std::string> variables;
  for (const std::string& entry : environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (IsVariableName(name)) variables[name] = entry;
  }
  return variables;
}

// Whether the process group of `leader` has another member.
bool HasFollowers(pid_t leader) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &pid) && pid != leader &&
        getpgid(pid) == leader) {
      return true;
    }
  }
  return false;
}

}  // namespace

// One command's files, and what has come of it.
struct Shell::Turn {
  Turn(uint64_t number, uid_t owner)
      : name(Cat(number)),
        files(Cat(kRunDirectory, "/command-", number), owner),
        reporter(std::make_unique<ShellFiles>(files.PathOf(".end"), owner)) {}

  StatusOr<std::string> AddOutput(Job& job, const char* suffix, api::Output::Stream stream) {
    ASSIGN_OR_RETURN(std::string path, files.Make(suffix, S_IFIFO));
    ASSIGN_OR_RETURN(Fd reader, OpenFile(path, O_RDONLY | O_NONBLOCK));
    // Without a writer, it would read as ended before the shell has opened it.
    ASSIGN_OR_RETURN(writers.emplace_back(), OpenFile(path, O_WRONLY | O_NONBLOCK));
    job.AddOutput(std::move(reader), stream);
    return path;
  }

  // Returns the redirections that give the shell the command's streams.
  StatusOr<std::string> Connect(Job& job, const api::CommandSpec& spec, const User& user) {
    if (spec.has_terminal()) {
      // The shell leads a session, so the terminal that it opens comes to control it.
      ASSIGN_OR_RETURN(terminal, OpenTerminal(job, spec.terminal(), user));
      return Cat(" 0<>", terminal->path, " >&0 2>&0");
    }
    ASSIGN_OR_RETURN(const std::string out, AddOutput(job, ".out", api::Output::STDOUT));
    ASSIGN_OR_RETURN(const std::string err, AddOutput(job, ".err", api::Output::STDERR));
    ASSIGN_OR_RETURN(input, files.Make(".in", spec.open_input() ? S_IFIFO : S_IFREG));
    return Cat(" 2>", err, " >", out, " <", input);
  }

  // Null until the shell has come to opening its end. Any sooner, input that was closed at once
  // would leave the shell waiting for a writer.
  std::shared_ptr<Fd> OpenInput() const {
    if (terminal) return terminal->input;
    Fd writer(::open(input.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    return writer.valid() ? std::make_shared<Fd>(std::move(writer)) : nullptr;
  }

  const std::string name;
  ShellFiles files;
  std::unique_ptr<ShellFiles> reporter;  // The script that `report_line` runs.
  std::vector<Fd> writers;
  std::string input;
  std::optional<Terminal> terminal;
  bool restored = false;    // Whether the shell has yet to return to its directory.
  std::string report_line;  // Has the shell report, and then open and close `done`.
  Fd done;
  Pipe signals;
  int abort_signal = 0;
  std::optional<int> wait_status;
};

api::Exit Shell::Run(Job& job, uint64_t number, api::CommandSpec spec,
                     const api::ImageConfig& defaults) {
  if (open()) {
    spec.set_user(user_name_);
    if (!alive()) KeepState(kExitState);
  }
  user_name_ = spec.user();
  StatusOr<api::Exit> result = StartAndWatch(job, number, spec, defaults);
  api::Exit exit = result.ok() ? *std::move(result) : NotStarted(result.status());
  if (!open()) return exit;
  const bool saved = (!alive() && KeepState(kExitState)) || KeepState(Cat(number));
  if (alive()) reports_->RemoveAllBut(kLatestState);
  if (!alive() && absl::StripAsciiWhitespace(absl::StrJoin(spec.argv(), " ")) == "exit") {
    Close();
    Explain(exit, Cat("the shell ", Quoted(spec.shell()),
                      " has ended, and its next command starts it afresh"));
  } else if (!alive() && !saved) {
    Explain(exit, Cat("the shell ", Quoted(spec.shell()),
                      " has ended, and its next command finds it as it was before this one"));
  }
  return exit;
}

StatusOr<api::Exit> Shell::StartAndWatch(Job& job, uint64_t number, const api::CommandSpec& spec,
                                         const api::ImageConfig& defaults) {
  ASSIGN_OR_RETURN(const Launch launch, PlanLaunch(spec, defaults));
  // A terminal signals the shell's whole process group, so earlier jobs are left with the old one.
  if (spec.has_terminal() && alive() && has_state_ && HasFollowers(process_->pid())) {
    kill(process_->pid(), SIGKILL);
    cgroup_->MarkNotReusable();
    process_ = nullptr;
  }
  const bool starts = !alive();
  if (starts) {
    ASSIGN_OR_RETURN(std::optional<api::Exit> failed, Start(job.context(), number, launch));
    if (failed) return *std::move(failed);
  } else if (cgroup_->reusable() && cgroup_->Processes() == std::vector{process_->pid()}) {
    // What happened while the shell was idle is not this command's doing.
    cgroup_->TakeShortages();
    cgroup_->TakeUsage();
  } else {
    RETURN_IF_ERROR(LeaveCgroup(job.context().workload).status());
  }
  Turn turn(number, user_.uid);
  const StatusOr<std::string> first = starts ? Initialise(turn) : std::string();
  const StatusOr<std::string> orders =
      first.ok() ? Prepare(job, turn, spec, launch.environment) : first;
  // A shell that lacks its state must not save that over the real one.
  if (!orders.ok() && starts) {
    cgroup_->MarkNotReusable();
    cgroup_->Kill();
    process_ = nullptr;
  }
  RETURN_IF_ERROR(orders.status());
  RETURN_IF_ERROR(
      Annotate(WriteAll(stdin_.get(), *first + *orders, Clock::now()), "cannot reach the shell"));
  job.Begin(spec);
  api::Exit exit = Watch(job, turn, spec);
  last_reporter_ = std::move(turn.reporter);
  return exit;
}

StatusOr<std::optional<api::Exit>> Shell::Start(JobContext& context, uint64_t number,
                                                Launch launch) {
  ASSIGN_OR_RETURN(Pipe orders, MakePipeFor(launch.user, Direction::kFromAgent));
  ASSIGN_OR_RETURN(cgroup_, context.workload.MakeCgroup());
  launch.stdio = {orders.read.get(), context.null_device.get(), context.null_device.get()};
  launch.cgroup = cgroup_->fd();
  if (!open()) {
    files_.emplace(Cat(kRunDirectory, "/shell-", number), launch.user.uid);
    ASSIGN_OR_RETURN(const std::string reports, files_->Make("", S_IFDIR));
    reports_.emplace(reports);
    user_ = launch.user;
  }
  reports_->RemoveAllBut(kLatestState);
  const Launch planned = launch;
  if (!has_state_) {
    given_ = ByName(launch.environment);
  } else {
    // The saved state has all the others that the user has not unset.
    std::erase_if(launch.environment, [](const std::string& entry) {
      return IsVariableName(entry.substr(0, entry.find('=')));
    });
  }
  LaunchFailure failure;
  // A state is saved in one shell's words, so a bash that is installed later does not take over.
  for (const ShellDialect dialect : on_exit_.empty()
                                        ? std::vector{ShellDialect(true), ShellDialect(false)}
                                        : std::vector{dialect_}) {
    dialect_ = dialect;
    launch.argv = dialect.Arguments();
    launch.programs = ProgramPaths(planned, launch.argv[0]);
    launch.programs.push_back("/bin/" + launch.argv[0]);
    process_ = context.reaper.Spawn(launch, failure);
    if (process_ || failure.stage != LaunchFailure::Stage::kFind) break;
  }
  if (!process_) {
    cgroup_->MarkNotReusable();
    // With its program gone, it could never start again.
    if (!has_state_ || failure.stage == LaunchFailure::Stage::kFind) Close();
    return ExitFor(launch, failure);
  }
  stdin_ = std::move(orders.write);
  return std::nullopt;
}

StatusOr<std::unique_ptr<Cgroup>> Shell::LeaveCgroup(Workload& workload) {
  ASSIGN_OR_RETURN(std::unique_ptr<Cgroup> cgroup, workload.MakeCgroup());
  RETURN_IF_ERROR(cgroup->Adopt(process_->pid()));
  cgroup_->MarkNotReusable();
  return std::exchange(cgroup_, std::move(cgroup));
}

StatusOr<std::string> Shell::Initialise(Turn& turn) {
  if (on_exit_.empty()) {
    const std::string state = reports_->PathOf(kExitState);
    ASSIGN_OR_RETURN(on_exit_,
                     files_->Write(".exit", dialect_.SaveState(state, state + kSavedSuffix)));
  }
  std::string orders;
  if (has_state_) {
    const std::string script = ShellDialect::RestoreState(reports_->Read(kLatestState));
    ASSIGN_OR_RETURN(const std::string path, turn.files.Write(".state", script));
    orders = dialect_.SourceQuietly(path);
    turn.restored = true;
  }
  return orders + dialect_.Traps(on_exit_);
}

StatusOr<std::string> Shell::Prepare(Job& job, Turn& turn, const api::CommandSpec& spec,
                                     const std::vector<std::string>& environment) {
  std::vector<std::string> set_up;
  if (!spec.directory().empty()) set_up.push_back(dialect_.ChangeDirectory(spec.directory()));
  if (turn.restored && !spec.directory().starts_with('/')) {
    set_up.insert(set_up.begin(), dialect_.ReturnToDirectory());
  }
  for (const std::string& entry : spec.environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!IsVariableName(name)) {
      return absl::InvalidArgumentError(Cat("a shell cannot have a variable named ", Quoted(name),
                                            "; use letters, digits and underscores"));
    }
    set_up.push_back(dialect_.Export(entry));
  }
  // The session's variables are set only when they change, so that the user's own values stand.
  std::map<std::string, std::string> given = ByName(environment);
  std::string changes;
  for (const auto& [name, entry] : given_) {
    if (!given.contains(name)) changes += Cat("! ", dialect_.Unset(name), "\n");
  }
  for (const auto& [name, entry] : given) {
    const auto before = given_.find(name);
    if (before == given_.end() || before->second != entry) {
      changes += Cat("! ", dialect_.Export(entry), "\n");
    }
  }
  if (spec.has_terminal()) changes += dialect_.DefaultTerminal() + "\n";

  std::string orders = dialect_.is_bash() ? kResetBashParser : "";
  if (!changes.empty()) {
    ASSIGN_OR_RETURN(const std::string path, turn.files.Write(".variables", changes));
    orders += dialect_.SourceQuietly(path);
  }
  const std::string text = absl::StrJoin(spec.argv(), " ");
  ASSIGN_OR_RETURN(const std::string script, turn.files.Write(".sh", dialect_.Script(text)));
  ASSIGN_OR_RETURN(const std::string streams, turn.Connect(job, spec, user_));
  const std::string report = reports_->PathOf(turn.name);
  const std::string run =
      "\\:; " + dialect_.RunScript(script, text.find('\n') != std::string::npos, streams);
  if (set_up.empty()) {
    orders += run;
  } else {
    ASSIGN_OR_RETURN(const std::string path,
                     turn.files.Write(".settings", Cat(">|", report, kSetUpBegunSuffix, "\n{ ",
                                                       absl::StrJoin(set_up, " &&\n"), "; } && >|",
                                                       report, kSetUpDoneSuffix, "\n")));
    orders += Cat("if ", dialect_.Source(path), "; then ", run, "; fi");
  }

  ASSIGN_OR_RETURN(const std::string done, turn.files.Make(".done", S_IFIFO));
  ASSIGN_OR_RETURN(turn.done, OpenFile(done, O_RDONLY | O_NONBLOCK));
  // It may be asked for twice (see Poll), so it empties itself.
  const std::string reporting =
      Cat("! >|", report, kStatusInfix, "$?\n", dialect_.SaveState(report, report + kSavedSuffix),
          "! >|", turn.reporter->PathOf(""), " 1<>", done, "\n");
  ASSIGN_OR_RETURN(const std::string end, turn.reporter->Write("", reporting));
  turn.report_line = dialect_.SourceQuietly(end);
  ASSIGN_OR_RETURN(turn.signals, MakePipeFor(User(), Direction::kFromAgent));
  given_ = std::move(given);
  // On a line of its own, since after some errors a shell drops the rest of one.
  return Cat(orders, "\n", turn.report_line);
}

api::Exit Shell::Watch(Job& job, Turn& turn, const api::CommandSpec& spec) {
  Command::Controls controls{.pid = process_->pid(), .terminal = spec.has_terminal()};
  controls.on_signal = [pipe = turn.signals.write.get()](int signal) {
    WriteAll(pipe, std::string(1, static_cast<char>(signal)), Clock::now()).IgnoreError();
  };
  const bool takes_input = spec.open_input() || spec.has_terminal();
  bool started = false;
  bool in_time = true;
  for (Duration pause = 1ms; turn.abort_signal != SIGKILL;
       pause = std::min<Duration>(2 * pause, started ? 500ms : 50ms)) {
    if (!started && (!takes_input || (controls.input = turn.OpenInput()))) {
      job.command().Started(std::exchange(controls, {}));
      started = true;
      pause = 100ms;
    }
    in_time =
        job.Await({process_->ended_fd(), turn.done.get(), turn.signals.read.get()}, After(pause));
    if (Poll(turn)) break;
    char signal = in_time ? 0 : SIGKILL;
    if (in_time) ReadSome(turn.signals.read.get(), {&signal, 1}, Clock::now()).IgnoreError();
    if (signal != 0) PassSignal(turn, signal);
  }

  // The shell steps aside, so that all else in the cgroup can be killed.
  job.command().Ended();
  std::unique_ptr<Cgroup> left;
  if (!in_time || job.command().killed()) {
    job.EndOutput();  // Or the shell would add "Killed".
    if (alive()) left = LeaveCgroup(job.context().workload).value_or(nullptr);
    if (left) left->Kill();
    if (!left || !AwaitAbort(turn)) {
      cgroup_->MarkNotReusable();
      cgroup_->Kill();
      process_ = nullptr;
    }
    turn.abort_signal = SIGKILL;
  }
  if (turn.terminal) DetachTerminal(*turn.terminal);
  const std::optional<int> status = turn.abort_signal != 0 ? turn.abort_signal : turn.wait_status;
  api::Exit exit = job.EndCommand(in_time ? status : std::nullopt, left ? *left : *cgroup_);
  if (reports_->Has(turn.name + kSetUpBegunSuffix) &&
      !reports_->Has(turn.name + kSetUpDoneSuffix)) {
    exit.set_cause(api::Exit::NOT_STARTED);
    exit.set_status(125);
    std::vector<std::string> tasks;
    if (turn.restored && !spec.directory().starts_with('/'))
      tasks.emplace_back("return to its directory");
    if (!spec.directory().empty())
      tasks.push_back("enter the directory " + Quoted(spec.directory()));
    if (!spec.environment().empty()) tasks.emplace_back("set the variables");
    Explain(exit, "the shell cannot " + absl::StrJoin(tasks, " or "));
  }
  return exit;
}

bool Shell::Poll(Turn& turn) {
  if (turn.wait_status) return true;
  if (WaitFor(turn.done.get(), POLLIN, Clock::now()).ok()) {
    int status = 0;
    const std::string text = reports_->FindSuffix(turn.name + kStatusInfix).value_or("");
    turn.wait_status = W_EXITCODE(absl::SimpleAtoi(text, &status) ? status & 0xff : 125, 0);
    return true;
  }
  turn.wait_status = process_->wait_status();
  // An interrupt makes sh forget the lines that it has read ahead, so one always waits for it.
  if (int unread = 0;
      !turn.wait_status && ioctl(stdin_.get(), FIONREAD, &unread) == 0 && unread == 0) {
    WriteAll(stdin_.get(), turn.report_line, Clock::now()).IgnoreError();
  }
  return turn.wait_status.has_value();
}

bool Shell::AwaitAbort(Turn& turn) {
  for (const Deadline deadline = After(kAbortTimeout); !Poll(turn);) {
    if (Clock::now() >= deadline) return false;
    WaitFor(turn.done.get(), POLLIN, After(10ms)).IgnoreError();
  }
  return true;
}

// The process group also holds what earlier commands left running.
void Shell::PassSignal(Turn& turn, int signal) const {
  const pid_t shell = process_->pid();
  // The shell first, so that it cannot go on to the script's next line.
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) {
    turn.abort_signal = signal;
    kill(shell, kAbortSignal);
  } else if (signal == SIGINT || signal == SIGCONT) {
    kill(shell, signal);
  }
  for (const pid_t pid : cgroup_->Processes()) {
    if (pid != shell && getpgid(pid) == shell) kill(pid, signal);
  }
}

bool Shell::KeepState(const std::string& name) {
  const bool whole =
      reports_->Has(name + kSavedSuffix) &&
      std::rename(reports_->PathOf(name).c_str(), reports_->PathOf(kLatestState).c_str()) == 0;
  has_state_ |= whole;
  return whole;
}

void Shell::Close() {
  if (reports_) reports_->RemoveAllBut("");
  reports_.reset();
  files_.reset();
  last_reporter_ = nullptr;
  on_exit_.clear();
  has_state_ = false;
  process_ = nullptr;
  cgroup_ = nullptr;
  stdin_.Reset();
}

}  // namespace snapvm::guest
