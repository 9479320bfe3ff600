#include "clients/cli/run/command.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "clients/cli/follower.h"
#include "clients/cli/format.h"
#include "clients/cli/new_session.h"
#include "clients/cli/run/attach.h"
#include "clients/cli/run/image.h"
#include "clients/cli/run/key.h"
#include "clients/cli/run/keyboard.h"
#include "clients/cli/run/latest.h"
#include "clients/cli/run/profile.h"
#include "clients/cli/run/unfinished_session.h"
#include "clients/cli/worktree/copy_in.h"
#include "policy/policy.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kRunMemoryBytes = 2 * kGiB;
// ext4 has an inode for every 16 KiB, and a build makes more files than its sources are.
constexpr uint64_t kDiskBytesPerFile = 32 * kKiB;

// Plain ARGV is a profile with nothing but a command.
StatusOr<Profile> ReadProfile(const Context& context) {
  std::span<const std::string> words = context.operands();
  Profile profile;
  if (context.Has("endpoint") && (context.Has("--") || context.Value("endpoint").empty())) {
    return UsageError("run: --endpoint needs a host, and a profile to send there");
  }
  if (!context.Has("--")) {
    ASSIGN_OR_RETURN(profile, LoadProfile(words[0], context.Value("endpoint")));
    words = words.subspan(words.size() > 1 && words[1] == "--" ? 2 : 1);
  }
  profile.command.insert(profile.command.end(), words.begin(), words.end());
  if (context.Has("image")) profile.image.from = context.Value("image");
  ASSIGN_OR_RETURN(const v1::Machine machine, ReadMachine(context));
  profile.machine.MergeFrom(machine);
  if (profile.machine.memory_bytes() == 0) profile.machine.set_memory_bytes(kRunMemoryBytes);
  return profile;
}

// All of the request that needs no daemon.
StatusOr<v1::CreateSessionRequest> ReadRunRequest(const Context& context, const Profile& profile,
                                                  const LocalTree& tree) {
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request, ReadNewSession(context));
  v1::Policy policy = profile.policy;
  policy.MergeFrom(request.policy());
  *request.mutable_policy() = std::move(policy);
  *request.mutable_machine() = profile.machine;
  request.set_name(context.Has("name")
                       ? context.Value("name")
                       : SessionNameFor(std::filesystem::path(tree.root).filename().string()));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const auto labels, RunLabels(tree.root));
  for (const auto& [key, value] : labels) (*request.mutable_labels())[key] = value;

  // They are the session's, so that a later `exec` can start the agent again.
  v1::SessionSettings& settings = *request.mutable_settings();
  settings.set_work_tree(kGuestWorkTree);
  settings.mutable_environment()->Add(profile.environment.begin(), profile.environment.end());
  ASSIGN_OR_RETURN(const std::vector<std::string> variables, context.Variables("env"));
  settings.mutable_environment()->Add(variables.begin(), variables.end());
  ASSIGN_OR_RETURN(const std::optional<Duration> ttl, context.Time("ttl"));
  if (ttl) *settings.mutable_ttl() = ToProto(*ttl);
  return request;
}

Status CheckDaemon(const Client& client) {
  const Status status = client.GetDaemon().status();
  if (ReasonOf(status) != v1::DAEMON_UNAVAILABLE) return status;
  return {status.code(),
          Cat(status.message(), "; if that refuses, 'snapctl doctor' says what this host lacks")};
}

StatusOr<std::unique_ptr<UnfinishedSession>> StartSession(const Context& context,
                                                          const Profile& profile,
                                                          const LocalTree& tree) {
  const Client& client = context.client();
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request, ReadRunRequest(context, profile, tree));
  RETURN_IF_ERROR(CheckDaemon(client));
  // Before the images, so that the user is not asked after minutes of building.
  RETURN_IF_ERROR(GrantKey(client, profile, request));
  ASSIGN_OR_RETURN(*request.mutable_policy(), policy::Normalised(request.policy()));
  ASSIGN_OR_RETURN(const v1::Image base, BaseImage(context, profile.image.from));
  ASSIGN_OR_RETURN(const v1::Image image, ProfileImage(client, profile, base));
  request.set_image(image.name());
  if (request.machine().disk_bytes() == 0) {
    request.mutable_machine()->set_disk_bytes(
        RoomyDiskBytes(image, 2 * tree.bytes + tree.file_count * kDiskBytesPerFile));
  }

  ProgressBar bar;
  bar.Update("Starting");
  ASSIGN_OR_RETURN(std::unique_ptr<UnfinishedSession> made,
                   UnfinishedSession::Create(client, std::move(request), !context.Has("name")));
  RETURN_IF_ERROR(EnsureGuestUser(client, made->session().id()));
  const std::string stage = "Copying " + Pluralize(tree.file_count, "file");
  RETURN_IF_ERROR(CopyTreeIn(client, made->session().name(), tree, [&](uint64_t bytes) {
    bar.Update(stage, bytes, std::max(bytes, tree.bytes));
  }));
  return made;
}

v1::ExecRequest RunRequestFor(const std::string& session, const Profile& profile,
                              const LocalTree& tree, bool terminal) {
  v1::ExecRequest request;
  request.set_session(session);
  v1::CommandSpec& spec = *request.mutable_spec();
  spec.mutable_argv()->Add(profile.command.begin(), profile.command.end());
  spec.set_user(kGuestUser);
  spec.set_directory(Cat(kGuestWorkTree, tree.subdirectory.empty() ? "" : "/", tree.subdirectory));
  // Nobody means to type at a command whose output goes to a pipe, and agents wait for such input.
  spec.set_open_input(isatty(STDIN_FILENO) == 0);
  if (!terminal) return request;
  *spec.mutable_terminal() = CurrentTerminalSize();
  for (const char* name : {"TERM", "COLORTERM"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') spec.add_environment(Cat(name, "=", value));
  }
  return request;
}

bool NeverStarted(const v1::Exit& exit) {
  return exit.cause() == v1::Exit::NOT_FOUND || exit.cause() == v1::Exit::NOT_EXECUTABLE ||
         exit.cause() == v1::Exit::NOT_STARTED;
}

Status RunInCopy(Context& context) {
  for (const char* option : {"image", "name"}) {
    if (context.Has(option) && context.Value(option).empty()) {
      return UsageError(Cat("run: --", option, " is empty"));
    }
  }
  ASSIGN_OR_RETURN(const Profile profile, ReadProfile(context));
  ASSIGN_OR_RETURN(const LocalTree tree, ScanLocalTree("."));
  for (const std::string& line : tree.notices) PrintNotice(line);
  ASSIGN_OR_RETURN(const auto made, StartSession(context, profile, tree));
  const v1::Session& session = made->session();

  const bool terminal = HasUserTerminal(context);
  const v1::ExecRequest request = RunRequestFor(session.name(), profile, tree, terminal);
  PrintNotice(Cat("in session ", session.name(),
                  terminal ? Cat("; ", kMenuKeyName, " has notices, and detaches") : ""));
  const auto start = [&](const Client& client) -> StatusOr<CommandHandle> {
    ASSIGN_OR_RETURN(CommandHandle command, client.Exec(request));
    RETURN_IF_ERROR(made->Keep());
    return command;
  };
  const FollowTarget target{
      .session = session, .start = start, .expected_refusals = profile.expected_refusals};
  ASSIGN_OR_RETURN(const FollowResult result,
                   FollowMainCommand(context, target, terminal, request.spec().open_input()));
  if (result.exit && NeverStarted(*result.exit)) {
    made->Discard();
  } else {
    PrintNextSteps(session, /*running=*/!result.exit);
  }
  return OkStatus();
}

}  // namespace

void AddRunCommand(Commands& commands) {
  std::vector<Option> options = WithNewSessionOptions(
      {{"image", "IMAGE", "to start from, or to install the agent on; default: Debian"},
       {"name", "NAME", "of the session; default: the directory's"},
       {"endpoint", "HOST[:PORT][/PATH]", "where a profile's model is"},
       {"env", "NAME=VALUE", "a variable of every command in it", 'e', /*repeatable=*/true},
       {"ttl", "TIME", "removes the session this long from now"},
       {"label", "KEY=VALUE", "labels the session", 0, /*repeatable=*/true}});
  for (Option& option : options) {
    if (option.name == "memory") option.help = "128M to 32G; default: the profile's, or 2G";
    if (option.name == "disk") option.help = "taking space as used; default: 16G or more";
  }
  commands.push_back(
      {.name = "run",
       .operands = "ARGV...",
       .summary = "runs an agent in a new session, in a copy of this repository",
       .details =
           "The first word is a profile, such as claude or codex, and the others go to its agent. "
           "After --, they are any command. Options come before both. A missing image is built, "
           "and a missing key is asked for.\n\n"
           "The command runs as 'user' in /workspace, on a terminal if you have one. Ctrl-\\ opens "
           "a menu to detach, to read notices and to approve. Closing the terminal also leaves it "
           "running, and 'snapctl attach' goes back. Exits as 'snapctl exec' does, and keeps the "
           "session for 'snapctl changes' and 'snapctl apply'.",
       .options = std::move(options),
       .examples = {"snapctl run claude", "snapctl run --allow @pypi codex exec 'Fix the tests'",
                    "snapctl run --image base -- make test"},
       .run = RunInCopy,
       .passes_exit_status = true});
}

}  // namespace snapvm::cli
