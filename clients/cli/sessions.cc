// The life cycle of sessions.
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/new_session.h"
#include "clients/cli/policy/flags.h"
#include "clients/cli/rewind.h"
#include "policy/policy.h"
#include "proto/times.h"
#include "snapvm/policy.h"

namespace snapvm::cli {
namespace {

Option SessionLabelOption() {
  return {"label", "KEY=VALUE", "labels the session, which forks inherit, and its first step", 0,
          /*repeatable=*/true};
}

// `options`, and those that ReadSettings reads.
std::vector<Option> WithSettings(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{"env", "NAME=VALUE", "a variable of every command in it", 'e', /*repeatable=*/true},
       {"ttl", "TIME", "removes it this long from now, or 'never', as at first"},
       {"at-ttl", "ACTION", "'remove', as at first, or 'pause'"},
       {"auto-resume", "MODE", "'on': wakes when used after any pause of yours; at first 'off'"},
       {"idle", "TIME", "pauses after this long unused, or 'never'; at first 5m"},
       {"snapshots", "MODE", "'every-step', as at first, or 'on-request'"},
       {"snapshot-interval", "TIME",
        "between snapshots of background work, or 'never'; at first 1m"},
       {"push-to", "REMOTE", "pushes itself there as it goes, or nowhere if ''"},
       {"work-tree", "PATH", "where commands start, and what 'rewind --files' restores; or ''"},
       RequestIdOption()});
  return options;
}

// Whether the option, which has been given, is the second of its two words.
StatusOr<bool> ReadSwitch(const Context& context, const char* option, const char* off,
                          const char* on) {
  const std::string word = Keyword(context.Value(option));
  if (word == off || word == on) return word == on;
  return UsageError(
      Cat("--", option, ": ", Quoted(context.Value(option)), " is neither ", off, " nor ", on));
}

StatusOr<v1::SessionSettings> ReadSettings(const Context& context) {
  v1::SessionSettings settings;
  for (const std::string& name : context.Values("unset")) {
    if (name.find('=') != std::string::npos)
      return UsageError(Cat("--unset: ", Quoted(name), " is not a variable's name"));
    settings.add_environment(name);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> variables, context.Variables("env"));
  settings.mutable_environment()->Add(variables.begin(), variables.end());
  ASSIGN_OR_RETURN(const std::optional<Duration> ttl, context.Time("ttl"));
  if (ttl) *settings.mutable_ttl() = ToProto(*ttl);
  if (context.Has("at-ttl")) {
    ASSIGN_OR_RETURN(const bool pause, ReadSwitch(context, "at-ttl", "remove", "pause"));
    settings.set_pause_at_ttl(pause);
  }
  if (context.Has("auto-resume")) {
    ASSIGN_OR_RETURN(const bool on, ReadSwitch(context, "auto-resume", "off", "on"));
    settings.set_auto_resume(on);
  }
  ASSIGN_OR_RETURN(const std::optional<Duration> idle, context.Time("idle"));
  if (idle) *settings.mutable_idle_timeout() = ToProto(*idle);
  ASSIGN_OR_RETURN(const std::optional<Duration> interval, context.Time("snapshot-interval"));
  if (interval) *settings.mutable_snapshot_interval() = ToProto(*interval);
  if (context.Has("push-to")) settings.set_push_to(context.Value("push-to"));
  if (context.Has("work-tree")) settings.set_work_tree(context.Value("work-tree"));
  if (!context.Has("snapshots")) return settings;
  const std::string mode = absl::StrReplaceAll(Keyword(context.Value("snapshots")), {{"_", "-"}});
  if (mode != "every-step" && mode != "on-request") {
    return UsageError(Cat("--snapshots: ", Quoted(context.Value("snapshots")),
                          " is not a mode; write every-step or on-request"));
  }
  settings.set_snapshot_mode(mode == "every-step" ? v1::SNAPSHOT_MODE_EVERY_STEP
                                                  : v1::SNAPSHOT_MODE_ON_REQUEST);
  return settings;
}

// Shows `stage` on a terminal for as long as `call` takes.
template <typename Call>
auto WithProgress(std::string_view stage, const Call& call) {
  ProgressBar bar;
  bar.Update(stage);
  return call();
}

Status Create(Context& context) {
  if (!context.Has("image")) {
    return UsageError("create: --image is missing; 'snapctl image ls' lists the images");
  }
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request, ReadNewSession(context));
  request.set_name(context.Value("name"));
  ASSIGN_OR_RETURN(*request.mutable_settings(), ReadSettings(context));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const v1::Session session, WithProgress("starting", [&] {
                     return context.client().CreateSession(request);
                   }));
  return context.PrintResult(session, Printable(session.name()) + "\n");
}

// The policy that a fork of `ref` gets when it is given none.
StatusOr<v1::Policy> InheritedPolicy(const Client& client, const std::string& ref) {
  const PolicyClient policies(client);
  StatusOr<v1::GetPolicyResponse> found = policies.GetPolicy(ref.substr(0, ref.find('@')));
  if (ReasonOf(found.status()) == v1::SESSION_NOT_FOUND) {
    ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(ref));
    if (snapshot.session_id().empty()) return v1::Policy();
    found = policies.GetPolicy(snapshot.session_id());
    if (ReasonOf(found.status()) == v1::SESSION_NOT_FOUND) return v1::Policy();
  }
  RETURN_IF_ERROR(found.status());
  return found->policy();
}

Status Fork(Context& context) {
  v1::ForkSessionRequest request;
  request.set_ref(context.operand(0));
  request.set_name(context.Value("name"));
  ASSIGN_OR_RETURN(const std::optional<uint64_t> count, context.Number("count", 1, UINT32_MAX));
  request.set_count(count.value_or(1));
  ASSIGN_OR_RETURN(std::optional<v1::Policy> given, ReadPolicyOptions(context));
  if (given && !context.Has("policy")) {
    // One more rule must not cost the fork its parent's denials.
    ASSIGN_OR_RETURN(v1::Policy inherited, InheritedPolicy(context.client(), request.ref()));
    ASSIGN_OR_RETURN(given, policy::WithAdded(std::move(inherited), *given));
  }
  if (given) *request.mutable_policy() = *given;
  ASSIGN_OR_RETURN(*request.mutable_settings(), ReadSettings(context));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const v1::ForkSessionResponse response,
                   WithProgress("forking", [&] { return context.client().ForkSession(request); }));
  std::string names;
  for (const v1::Session& session : response.sessions()) names += Printable(session.name()) + "\n";
  NoteHeldAgents({response.sessions().begin(), response.sessions().end()});
  return context.PrintResult(response, names);
}

Status Pause(Context& context) {
  v1::PauseSessionRequest request;
  request.set_session(context.operand(0));
  request.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Session session, context.client().PauseSession(request));
  return context.PrintResult(session, "");
}

Status ResumeAndPrint(const Context& context, const v1::ResumeSessionRequest& request) {
  ASSIGN_OR_RETURN(const v1::Session session, WithProgress("starting", [&] {
                     return context.client().ResumeSession(request);
                   }));
  if (request.cold() && !session.start_failure().empty()) PrintNotice(session.start_failure());
  NoteHeldAgents({session});
  return context.PrintResult(session, "");
}

Status Resume(Context& context) {
  if (context.Has("allow-unsynced") && !context.Has("cold")) {
    return UsageError(
        "resume: --allow-unsynced needs --cold, since only a cold resume loses writes");
  }
  if (context.Has("label") && !context.Has("cold")) {
    return UsageError("resume: --label needs --cold, since only a cold resume is a step");
  }
  v1::ResumeSessionRequest request;
  request.set_cold(context.Has("cold"));
  request.set_allow_unsynced(context.Has("allow-unsynced"));
  RETURN_IF_ERROR(context.DescribeStep(request));
  return context.ForEachOperand(0, [&](const std::string& session, const std::string& id) {
    request.set_session(session);
    request.set_request_id(id);
    return ResumeAndPrint(context, request);
  });
}

Status Set(Context& context) {
  v1::UpdateSessionRequest request;
  request.set_session(context.operand(0));
  ASSIGN_OR_RETURN(*request.mutable_settings(), ReadSettings(context));
  ASSIGN_OR_RETURN(*request.mutable_machine(), ReadMachine(context));
  const bool resizes = request.machine().ByteSizeLong() > 0;
  if (request.settings().ByteSizeLong() == 0 && !resizes) {
    return UsageError(
        "set: nothing to change; give an option such as --env, --ttl, --idle or --memory");
  }
  if (context.Has("cold") && !resizes)
    return UsageError("set: --cold needs --memory, --cpus or --disk");
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const v1::Session session, context.client().UpdateSession(request));
  if (!resizes || session.pending_machine().ByteSizeLong() == 0)
    return context.PrintResult(session, "");
  if (!context.Has("cold")) {
    PrintNotice(
        Cat("it gets ", FormatMachine(session.pending_machine()),
            " at its next cold boot, which keeps its files and ends its processes: snapctl resume ",
            session.name(), " --cold"));
    return context.PrintResult(session, "");
  }
  v1::ResumeSessionRequest boot;
  boot.set_session(session.id());
  boot.set_cold(true);
  RETURN_IF_ERROR(context.DescribeStep(boot));
  if (!boot.request_id().empty()) *boot.mutable_request_id() += "/boot";
  return ResumeAndPrint(context, boot);
}

Status Label(Context& context) {
  v1::UpdateSessionRequest request;
  request.set_session(context.operand(0));
  request.set_request_id(context.request_id());
  std::vector<std::string> given;
  for (const std::string& word : std::span(context.operands()).subspan(1)) {
    if (word.size() > 1 && word.ends_with('-') && word.find('=') == std::string::npos) {
      request.add_remove_session_labels(word.substr(0, word.size() - 1));
    } else {
      given.push_back(word);
    }
  }
  ASSIGN_OR_RETURN(const auto labels, ParseLabels("label", given));
  request.mutable_set_session_labels()->insert(labels.begin(), labels.end());
  ASSIGN_OR_RETURN(const v1::Session session, context.client().UpdateSession(request));
  return context.PrintResult(session, "");
}

// The operands, or the ids of the sessions that --selector chooses.
StatusOr<std::vector<std::string>> ChooseSessions(const Context& context) {
  if (context.operands().empty() != context.Has("selector"))
    return UsageError("rm: give either SESSION... or --selector KEY=VALUE");
  if (!context.Has("selector")) return context.operands();
  if (context.Has("request-id"))
    return UsageError("rm: --selector is safe to repeat, and takes no --request-id");
  ASSIGN_OR_RETURN(const auto selector, context.Labels("selector"));
  v1::ListSessionsRequest request;
  request.mutable_selector()->insert(selector.begin(), selector.end());
  ASSIGN_OR_RETURN(const std::vector<v1::Session> sessions, context.client().ListSessions(request));
  std::vector<std::string> ids;
  for (const v1::Session& session : sessions) {
    if (session.state() != v1::Session::IMPORTED) ids.push_back(session.id());
  }
  if (ids.empty()) PrintNotice("no session has those labels");
  return ids;
}

Status Remove(Context& context) {
  ASSIGN_OR_RETURN(const std::vector<std::string> sessions, ChooseSessions(context));
  const bool selected = context.Has("selector");
  return context.ForEach(sessions, [&](const std::string& session, const std::string& id) {
    v1::DeleteSessionRequest request;
    request.set_session(session);
    request.set_request_id(id);
    v1::DeleteSessionResponse response;
    const Status removed = context.client().DeleteSession(request, &response);
    if (selected && ReasonOf(removed) == v1::SESSION_NOT_FOUND) return OkStatus();
    RETURN_IF_ERROR(removed);
    if (const std::string& failure = response.session().last_snapshot_failure(); !failure.empty()) {
      PrintNotice(Cat("removed ", Quoted(session), " with no last snapshot: ", Printable(failure)));
    }
    return context.PrintResult(response,
                               selected ? Printable(response.session().name()) + "\n" : "");
  });
}

}  // namespace

void AddSessionCommands(Commands& commands) {
  commands.push_back(
      {.name = "create",
       .summary = "starts a new session from an image",
       .details =
           "Prints its name. The first session of each image and size waits for a boot; "
           "later ones start from that boot's snapshot. It has no network but what it is granted.",
       .options = WithSettings(
           WithNewSessionOptions({{"image", "IMAGE", "what to start from; required"},
                                  {"name", "NAME", "the session's name; default: one is made up"},
                                  SessionLabelOption()})),
       .examples = {"snapctl create --image base --name work --memory 2G --idle never",
                    "snapctl create --image base --allow @pypi --allow example.com:8443",
                    "snapctl create --image base --env CI=1 --label run=42 --ttl 1h"},
       .run = Create});
  commands.push_back(
      {.name = "fork",
       .operands = "REF",
       .summary = "starts running copies of a session or a snapshot",
       .details =
           "Prints their names, one a line. Each has the processes, memory and files of REF, "
           "and its session's present settings, labels and policy; its --ttl counts from now. "
           "--allow, --ask and --deny add to that "
           "policy, and --policy takes its place. "
           "All start, or none.",
       .options = WithSettings(
           WithPolicyOptions({{"count", "COUNT", "how many, up to 256; default: 1", 'n'},
                              {"name", "NAME", "the copy's name; several are NAME-1, NAME-2..."},
                              SessionLabelOption()})),
       .examples = {"snapctl fork work -n 3 --name try", "snapctl fork work@12"},
       .run = Fork});
  commands.push_back(RewindCommand());
  commands.push_back({.name = "pause",
                      .operands = "SESSION",
                      .summary = "snapshots a session and frees its VM",
                      .details = "It stays paused until 'snapctl resume'. If an admin pauses an "
                                 "agent's session, only an admin can resume it.",
                      .options = {RequestIdOption()},
                      .examples = {"snapctl pause work"},
                      .run = Pause});
  commands.push_back(
      {.name = "resume",
       .operands = "SESSION...",
       .summary = "goes on from a session's latest snapshot, or lets its held agent go",
       .details = "After a rewind or a fork to a turn, the agent's next request to its model waits "
                  "for this. Goes on past a failure.",
       .options = {{"cold", "", "boots its disk afresh, as a step: files stay, processes end"},
                   {"allow-unsynced", "",
                    "with --cold, gives up writes that the guest could not sync"},
                   LabelOption(),
                   RequestIdOption()},
       .examples = {"snapctl resume work", "snapctl resume try-1 try-2",
                    "snapctl resume work --cold"},
       .run = Resume});
  commands.push_back(
      {.name = "set",
       .operands = "SESSION",
       .summary = "changes a session's settings, variables or size",
       .details = "Its history and policy stay. The disk grows at once. Memory and CPUs change at "
                  "the next cold boot, which happens only when it is asked for.",
       .options = WithSettings(
           {{"memory", "SIZE", "128M to 32G"},
            {"disk", "SIZE", "up to 1T, and no less than it has"},
            {"cpus", "COUNT", "1 to 8"},
            {"cold", "", "boots it now, if the size needs that: files stay, processes end"},
            {"unset", "NAME", "removes a variable that --env gave", 0, /*repeatable=*/true},
            LabelOption()}),
       .examples = {"snapctl set work --idle never --snapshots on-request",
                    "snapctl set work --ttl 2h --disk 20G",
                    "snapctl set work --memory 4G --cpus 2 --cold"},
       .run = Set});
  commands.push_back({.name = "label",
                      .operands = "SESSION CHANGE...",
                      .summary = "changes a session's own labels",
                      .details = "A CHANGE is KEY=VALUE, or KEY- to remove that label. Forks "
                                 "inherit these labels, and --selector chooses by them. On other "
                                 "commands than create and fork, --label labels only the step.",
                      .options = {RequestIdOption()},
                      .examples = {"snapctl label work run=42 draft-"},
                      .run = Label});
  commands.push_back({.name = "rm",
                      .operands = "[SESSION...]",
                      .summary = "removes sessions",
                      .details =
                          "A running one gets a last snapshot. Their forks stay. Their records and "
                          "snapshots are kept for the daemon's "
                          "--keep-removed time: see 'ls --removed' and 'purge'. Goes on past a "
                          "failure. With --selector, prints their names.",
                      .options = {SelectorOption(), RequestIdOption()},
                      .examples = {"snapctl rm try-1 try-3", "snapctl rm --selector run=42"},
                      .run = Remove});
}

}  // namespace snapvm::cli
