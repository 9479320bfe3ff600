// snapctl mcp.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/mcp/server.h"
#include "clients/cli/mcp/toolbox.h"
#include "clients/cli/mcp/wrapper.h"
#include "clients/cli/new_session.h"
#include "clients/cli/output.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kDefaultBudgetBytes = 24 * kKiB;
constexpr uint64_t kMinBudgetBytes = kKiB;
constexpr uint64_t kMaxBudgetBytes = kMiB;
constexpr std::chrono::minutes kDefaultAnswerTime(10);
constexpr std::chrono::hours kMaxAnswerTime(24);
constexpr std::chrono::seconds kSameRequestWithin(1);
constexpr timespec kQuitTime{.tv_sec = 30};

// The first signal asks for an orderly end. A second, or a long wait, ends the process, but
// not one that follows at once, as clients send SIGTERM 100 ms after SIGINT. Must come
// before the process has a second thread, since only later ones inherit the mask.
std::stop_token QuitOnSignal() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source quit;
  std::thread([signals, quit] {
    int signal = 0;
    sigwait(&signals, &signal);
    quit.request_stop();
    const Deadline patience = After(kSameRequestWithin);
    while (sigtimedwait(&signals, nullptr, &kQuitTime) > 0 && Clock::now() < patience) {
    }
    std::_Exit(128 + signal);
  }).detach();
  return quit.get_token();
}

Status RefuseOptions(const Context& context, std::initializer_list<const char*> options,
                     std::string_view why) {
  for (const char* option : options) {
    if (context.Has(option)) return UsageError(Cat("mcp: --", option, " ", why));
  }
  return OkStatus();
}

Status CheckForm(const Context& context) {
  const size_t operands = context.operands().size();
  if (context.Has("wrap")) {
    if (operands < 2)
      return UsageError("mcp: write it as: snapctl mcp --wrap SESSION -- SERVER...");
    RETURN_IF_ERROR(RefuseOptions(context, {"image", "keep", "max-output"}, "is not for --wrap"));
  } else {
    if (operands > 1) {
      return UsageError(Cat("mcp: ", Quoted(context.operand(1)),
                            " is one argument too many; to run a server, give --wrap"));
    }
    if (context.operand(0).empty() == context.Value("image").empty()) {
      return UsageError("mcp: give either a SESSION to work in, or --image for a new one");
    }
    RETURN_IF_ERROR(RefuseOptions(context, {"timeout", "trust-manifest"}, "is only for --wrap"));
  }
  if (context.Value("policy") == "-") {
    return UsageError("mcp: standard input is the client's, so --policy needs a file");
  }
  if (!context.Value("image").empty()) return OkStatus();
  return RefuseOptions(context, {"memory", "disk", "cpus", "allow", "ask", "deny", "policy"},
                       "is only for a new session, with --image");
}

StatusOr<mcp::CommandDefaults> ReadCommandDefaults(const Context& context) {
  mcp::CommandDefaults defaults{.directory = context.Value("cwd"), .user = context.Value("user")};
  if (context.Has("cwd") && !defaults.directory.starts_with('/')) {
    return UsageError(Cat("--cwd: ", Quoted(defaults.directory), " is not a full path"));
  }
  ASSIGN_OR_RETURN(defaults.environment, context.Variables("env"));
  ASSIGN_OR_RETURN(defaults.labels, context.Labels());
  return defaults;
}

StatusOr<std::shared_ptr<mcp::Service>> OpenSandbox(const Context& context) {
  ASSIGN_OR_RETURN(const std::optional<uint64_t> given, context.Size("max-output"));
  const uint64_t budget = given.value_or(kDefaultBudgetBytes);
  if (budget < kMinBudgetBytes || budget > kMaxBudgetBytes) {
    return UsageError(Cat("--max-output must be from ", FormatSize(kMinBudgetBytes), " to ",
                          FormatSize(kMaxBudgetBytes)));
  }
  mcp::Sandbox::Options options{.session = context.operand(0), .keep = context.Has("keep")};
  ASSIGN_OR_RETURN(options.create, ReadNewSession(context));
  ASSIGN_OR_RETURN(options.defaults, ReadCommandDefaults(context));
  ASSIGN_OR_RETURN(auto sandbox, mcp::Sandbox::Open(context.client(), std::move(options)));
  return mcp::MakeToolbox(std::move(sandbox), budget);
}

StatusOr<std::shared_ptr<mcp::Service>> OpenWrapped(const Context& context,
                                                    const std::stop_token& quit) {
  ASSIGN_OR_RETURN(const std::optional<Duration> timeout, context.Time("timeout"));
  mcp::WrapOptions options{.session = context.operand(0),
                           .argv = {context.operands().begin() + 1, context.operands().end()},
                           .timeout = timeout.value_or(kDefaultAnswerTime),
                           .trust_manifest = context.Has("trust-manifest")};
  if (options.timeout < std::chrono::seconds(1) || options.timeout > kMaxAnswerTime) {
    return UsageError("--timeout must be from 1s to 24h");
  }
  ASSIGN_OR_RETURN(options.defaults, ReadCommandDefaults(context));
  return mcp::Wrap(context.client(), std::move(options), quit);
}

Status ServeMcp(Context& context) {
  RETURN_IF_ERROR(CheckForm(context));
  const std::stop_token quit = QuitOnSignal();
  ASSIGN_OR_RETURN(const std::shared_ptr<mcp::Service> service,
                   context.Has("wrap") ? OpenWrapped(context, quit) : OpenSandbox(context));
  if (IsTerminal(STDIN_FILENO))
    PrintNotice("waiting for an MCP client on standard input; Ctrl-D ends");
  const Status served = mcp::Serve(STDIN_FILENO, STDOUT_FILENO, service, quit);
  service->Close();
  return served;
}

}  // namespace

void AddMcpCommand(Commands& commands) {
  commands.push_back(
      {.name = "mcp",
       .operands = "[SESSION] [ARGV...]",
       .summary = "serves a session to an MCP client, on stdin and stdout",
       .details =
           "Gives a model tools to run commands, to read and change files, and to snapshot, fork, "
           "rewind and compare. It works in SESSION, or in a new session of --image, and in its "
           "own forks; it cannot change their policy. The sessions that this makes are removed "
           "when the client leaves, and by the daemon if this is killed.\n\n"
           "With --wrap, it runs ARGV, which is someone else's stdio MCP server, inside SESSION, "
           "and serves that server's tools. Each call is a step, with the grants that its tool "
           "declares in the manifest. A tool that wants more than the session has is withheld.",
       .options = WithCwdEnvUserOptions(WithNewSessionOptions(
           {{"wrap", "", "serves the MCP server ARGV from inside SESSION"},
            {"trust-manifest", "", "with --wrap: grants its tools the hosts that they ask for"},
            {"timeout", "TIME", "with --wrap: for its start and for each answer; default: 10m"},
            {"max-output", "SIZE", "of text in one result, 1K to 1M; default: 24K"},
            {"keep", "", "leaves the new session and the forks when the client leaves"},
            LabelOption(),
            {"image", "IMAGE", "works in a new session, made at the first call"}})),
       .examples = {"snapctl mcp work --cwd /src", "snapctl mcp --image base --allow @pypi",
                    "snapctl mcp --wrap tools -- python3 /srv/server.py"},
       .run = ServeMcp});
}

}  // namespace snapvm::cli
