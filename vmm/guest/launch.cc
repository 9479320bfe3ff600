#include "vmm/guest/launch.h"

#include <unistd.h>

#include <cerrno>
#include <climits>
#include <map>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::guest {
namespace {

using Stage = LaunchFailure::Stage;

constexpr char kDefaultPath[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The kernel's MAX_ARG_STRLEN, which counts the NUL.
constexpr size_t kMaxArgumentBytes = 128 * kKiB - 1;

// Keeps the order in which names first appear, and each name's last value.
std::vector<std::string> WithoutRepeats(const std::vector<std::string_view>& entries) {
  std::vector<std::string> environment;
  std::map<std::string_view, size_t> places;
  for (const std::string_view entry : entries) {
    const auto [place, is_new] = places.emplace(entry.substr(0, entry.find('=')), places.size());
    if (is_new) environment.emplace_back();
    environment[place->second] = entry;
  }
  return environment;
}

api::Exit MakeExit(api::Exit::Cause cause, int status, std::string_view detail) {
  api::Exit exit;
  exit.set_cause(cause);
  exit.set_status(status);
  exit.set_detail(std::string(detail));
  return exit;
}

std::string WhyTooLong(const Launch& launch) {
  for (const auto* strings : {&launch.argv, &launch.environment}) {
    for (const std::string& text : *strings) {
      if (text.size() <= kMaxArgumentBytes) continue;
      return Cat("one ", strings == &launch.argv ? "argument" : "variable", " has ", text.size(),
                 " bytes, and Linux takes under 128 KiB in each; pass it as a file or as input");
    }
  }
  return "it has more arguments than Linux takes; pass them as a file or as input";
}

// The program is there, so what is missing is whatever the kernel runs it with.
std::string WhyNoInterpreter(const std::string& path) {
  const std::string script = ReadRegularFile(path, kMiB);
  if (!script.starts_with("#!")) {
    return "the interpreter or dynamic loader that it names is not in the guest";
  }
  std::string_view interpreter = ToStd(absl::StripLeadingAsciiWhitespace(ToAbsl(script).substr(2)));
  interpreter = interpreter.substr(0, interpreter.find_first_of(" \t\n"));
  if (interpreter.ends_with('\r')) return "it has Windows (CRLF) line ends; convert them to LF";
  return Cat("its interpreter ", Quoted(interpreter), " is not in the guest");
}

std::string WhyNotExecutable(const Launch& launch, const LaunchFailure& failure) {
  const std::string& path = launch.programs[failure.program];
  switch (failure.error) {
    case E2BIG:
      return WhyTooLong(launch);
    case ENOENT:
      return WhyNoInterpreter(path.starts_with('/') ? path : launch.directories[0] + "/" + path);
    case ENOEXEC:
      return "it is not an x86-64 program, nor a script whose first bytes are #!";
    case EACCES:
      return Cat("it is not a file that user ", Quoted(launch.user.name),
                 " may execute (permission denied)");
    default:
      return std::generic_category().message(failure.error);
  }
}

api::Exit OutOfResources(int error) {
  api::Exit exit = NotStarted(ErrnoError(error, "the guest cannot make a process"));
  if (error == EAGAIN) {
    exit.add_shortages(api::Exit::PROCESSES);
    exit.set_detail("the guest has no room for another process; end some, or give it more memory");
  }
  return exit;
}

}  // namespace

StatusOr<Launch> PlanLaunch(const api::CommandSpec& spec, const api::ImageConfig& defaults) {
  Launch launch;
  ASSIGN_OR_RETURN(launch.user, ResolveUser(spec.user().empty() ? defaults.user() : spec.user()));
  // A persistent shell is given the command's own settings once it runs.
  const bool own_settings = spec.shell().empty();
  launch.terminal = own_settings && spec.has_terminal();
  char host_name[HOST_NAME_MAX + 1] = {};
  gethostname(host_name, HOST_NAME_MAX);

  const std::string basics[] = {Cat("PATH=", kDefaultPath), "HOME=" + launch.user.home,
                                "USER=" + launch.user.name, Cat("HOSTNAME=", host_name)};
  std::vector<std::string_view> entries(std::begin(basics), std::end(basics));
  if (launch.terminal) entries.emplace_back("TERM=xterm");
  entries.insert(entries.end(), defaults.environment().begin(), defaults.environment().end());
  entries.insert(entries.end(), spec.session_environment().begin(),
                 spec.session_environment().end());
  if (own_settings) {
    entries.insert(entries.end(), spec.environment().begin(), spec.environment().end());
  }
  launch.environment = WithoutRepeats(entries);

  const std::string& usual = defaults.directory().empty() ? launch.user.home : defaults.directory();
  if (!own_settings || spec.directory().empty()) {
    launch.directories = {usual, launch.user.home, "/"};
  } else if (spec.directory().starts_with('/')) {
    launch.directories = {spec.directory()};
  } else {
    launch.directories = {Cat(usual, usual.ends_with('/') ? "" : "/", spec.directory())};
  }
  return launch;
}

std::vector<std::string> ProgramPaths(const Launch& launch, std::string_view name) {
  if (name.empty() || name.find('/') != std::string_view::npos) return {std::string(name)};
  std::vector<std::string> paths;
  for (const std::string& entry : launch.environment) {
    if (!entry.starts_with("PATH=") || name.size() > NAME_MAX) continue;
    for (const absl::string_view directory : absl::StrSplit(ToAbsl(entry).substr(5), ':')) {
      paths.push_back(Cat(directory.empty() ? "." : directory, "/", name));
    }
  }
  return paths;
}

api::Exit ExitFor(const Launch& launch, const LaunchFailure& failure) {
  const std::string& name = launch.argv[0];
  const bool is_path = name.find('/') != std::string::npos;
  switch (failure.stage) {
    case Stage::kCreate:
      return OutOfResources(failure.error);
    case Stage::kSetUp:
      return NotStarted(ErrnoError(failure.error, "cannot set up the command's process"));
    case Stage::kUser:
      return NotStarted(ErrnoError(failure.error, "cannot become " + Quoted(launch.user.name)));
    case Stage::kDirectory:
      return NotStarted(
          ErrnoError(failure.error, "cannot enter the directory " + Quoted(launch.directories[0])));
    case Stage::kFind:
      if (is_path && failure.error == EACCES) {
        return MakeExit(api::Exit::NOT_EXECUTABLE, 126,
                        Cat("cannot run ", Quoted(name), ": user ", Quoted(launch.user.name),
                            " may not enter its directory (permission denied)"));
      }
      return MakeExit(
          api::Exit::NOT_FOUND, 127,
          Cat("the program ", Quoted(name), " was not found in the guest", is_path ? "" : "'s PATH",
              name.find(' ') == std::string::npos
                  ? ""
                  : "; give each argument by itself, or use sh -c"));
    case Stage::kExecute:
      break;
  }
  return MakeExit(api::Exit::NOT_EXECUTABLE, 126,
                  Cat("cannot run ", Quoted(launch.programs[failure.program]), ": ",
                      WhyNotExecutable(launch, failure)));
}

api::Exit NotStarted(const Status& problem) {
  return MakeExit(api::Exit::NOT_STARTED, 125, Printable(ToStd(problem.message())));
}

}  // namespace snapvm::guest
