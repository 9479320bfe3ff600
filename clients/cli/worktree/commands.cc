// changes, apply and sync.
#include "clients/cli/commands.h"

#include <algorithm>

#include "base/text.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "clients/cli/run/latest.h"
#include "clients/cli/worktree/describe.h"
#include "snapvm/disk.h"

namespace snapvm::cli::worktree {
namespace {

constexpr int kSyncAttempts = 3;

// For a session, that is its present state.
StatusOr<v1::Snapshot> ResolveSnapshot(const Client& client, const std::string& ref) {
  ASSIGN_OR_RETURN(v1::Snapshot latest, client.GetSnapshot(ref));
  if (ref.find('@') != std::string::npos || latest.session_id().empty()) return latest;
  const v1::Session session = client.GetSession(ref).value_or(v1::Session());
  if (session.state() == v1::Session::FAILED || !session.last_snapshot_failure().empty() ||
      session.pause_reason() == v1::Session::DAEMON_DIED) {
    PrintNotice(
        Cat(Quoted(ref), " stopped with no last snapshot, so its latest work may be missing"));
  }
  // A diff that can find nothing takes a snapshot of a running session without keeping it.
  v1::DiffDisksRequest request;
  request.set_before_ref(latest.id());
  request.set_after_ref(ref);
  request.set_allow_unsynced(true);
  request.mutable_filter()->set_root("/proc");
  request.set_max_changes(1);
  request.set_omit_hunks(true);
  request.set_omit_gaps_between(true);
  ASSIGN_OR_RETURN(const v1::DiffDisksResponse pinned, DiskClient(client).Diff(request));
  return client.GetSnapshot(pinned.after_ref());
}

StatusOr<Lineage> TraceRef(const Context& context, const std::string& ref) {
  const Client& client = context.client();
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ResolveSnapshot(client, ref));
  ASSIGN_OR_RETURN(std::optional<Lineage> lineage, TraceLineage(client, snapshot));
  if (!lineage) {
    return absl::FailedPreconditionError(
        Cat(Quoted(ref), " has no copy of a directory from 'snapctl run', or is from before it; ",
            "'snapctl diff' and 'snapctl cp' work on any session"));
  }
  if (!snapshot.disk_synced()) {
    const std::string gap =
        Cat("the disk of ", Quoted(ref), " was not synced, and may lack the guest's latest writes");
    if (!context.Has("allow-unsynced")) {
      return absl::FailedPreconditionError(gap + "; take another step's, or give --allow-unsynced");
    }
    PrintNotice(gap);
  }
  return *std::move(lineage);
}

StatusOr<PlanOptions> ReadPlanOptions(const Context& context) {
  if (context.Has("branch") && context.Value("branch").empty()) {
    return UsageError("--branch is empty; give a name");
  }
  return PlanOptions{.again = context.Has("again"), .branch = context.Value("branch")};
}

// `changes` writes nothing, so it may look at the directory from elsewhere, or do without it.
Host FindHostForChanges(const Record& copy) {
  StatusOr<Host> host = FindHostOfCopy(copy, ".");
  if (host.ok()) return *std::move(host);
  host = FindHostOfCopy(copy, copy.root);
  PrintNotice(host.ok() ? Cat("comparing with ", Quoted(copy.root), ", which was copied in")
                        : Cat(Quoted(copy.root), " is not here, so these are the guest's files ",
                              "against the copy, without its commits"));
  return host.value_or(Host());
}

Words ClosingNotices(const Host& host, const Plan& plan) {
  Words notices = ListNotices(plan);
  // Almost any git command changes the guest's own .git, which counts as one.
  if (plan.hidden_paths > (host.is_repository() ? 1 : 0)) {
    notices.emplace_back("left out what the guest changed in ignored files and git's own");
  }
  if (!plan.writes_nothing() && !plan.transfer.undone.empty()) {
    notices.emplace_back("an earlier apply has been undone here, so its changes come again");
  }
  if (plan.writes_nothing() && plan.conflicts.empty()) {
    notices.emplace_back(plan.after_apply ? "nothing is new since the last apply; with --again, "
                                            "what you have undone since comes back"
                                          : "there is nothing to apply");
  }
  return notices;
}

bool IsAtWork(const Client& client, const std::string& session) {
  v1::ListCommandsRequest request;
  request.set_session(session);
  const StatusOr<std::vector<v1::Command>> commands = client.ListCommands(request);
  return commands.ok() &&
         std::ranges::count(*commands, v1::Command::RUNNING, &v1::Command::state) > 0;
}

Status Changes(Context& context) {
  if (context.Has("stat") && context.Has("name-status")) {
    return UsageError("give --stat or --name-status, not both");
  }
  const Detail detail = context.Has("stat")          ? Detail::kStat
                        : context.Has("name-status") ? Detail::kNames
                                                     : Detail::kPatch;
  ASSIGN_OR_RETURN(const PlanOptions options, ReadPlanOptions(context));
  ASSIGN_OR_RETURN(const std::string ref, SessionOrLatest(context.client(), context.operand(0)));
  ASSIGN_OR_RETURN(Lineage lineage, TraceRef(context, ref));
  const Host host = FindHostForChanges(lineage.copy);
  const std::unique_ptr<Disks> disks = Disks::OfDaemon(context.client());
  ASSIGN_OR_RETURN(std::unique_ptr<Job> job, Job::Create(*disks, std::move(lineage), host));
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(*job, options));
  ASSIGN_OR_RETURN(const std::string text,
                   DescribePlan(*job, plan, context.json() ? Detail::kNames : detail, UseColor()));
  const google::protobuf::Struct json =
      context.json() ? PlanToJson(*job, plan) : google::protobuf::Struct();
  const std::string snapshot = job->snapshot().substr(0, 12);
  // A pager may keep us waiting, or end us.
  job.reset();
  RETURN_IF_ERROR(context.PrintResult(json, text));
  for (const std::string& notice : ClosingNotices(host, plan)) PrintNotice(notice);

  if (!plan.writes_nothing() && IsAtWork(context.client(), ref)) {
    PrintNotice(Cat("a command still runs there; 'snapctl apply ", snapshot, "' takes just this"));
  }
  if (!plan.obstacle.ok()) PrintNotice(Cat("apply would refuse: ", plan.obstacle.message()));
  return OkStatus();
}

Status Apply(Context& context) {
  ASSIGN_OR_RETURN(const PlanOptions options, ReadPlanOptions(context));
  ASSIGN_OR_RETURN(const std::string ref, SessionOrLatest(context.client(), context.operand(0)));
  ASSIGN_OR_RETURN(Lineage lineage, TraceRef(context, ref));
  ASSIGN_OR_RETURN(const Host host, FindHostOfCopy(lineage.copy, "."));
  const std::unique_ptr<Disks> disks = Disks::OfDaemon(context.client());
  ASSIGN_OR_RETURN(std::unique_ptr<Job> job, Job::Create(*disks, std::move(lineage), host));
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(*job, options));
  ASSIGN_OR_RETURN(const std::string text, DescribePlan(*job, plan, Detail::kNames, false));
  RETURN_IF_ERROR(CarryOut(*job, plan, options));
  const google::protobuf::Struct json =
      context.json() ? PlanToJson(*job, plan) : google::protobuf::Struct();
  job.reset();
  RETURN_IF_ERROR(context.PrintResult(json, text));
  for (const std::string& notice : ClosingNotices(host, plan)) PrintNotice(notice);
  if (!options.branch.empty() && !plan.writes_nothing()) {
    PrintNotice(
        Cat("the branch ", Quoted(options.branch), " is at ", plan.join.head.substr(0, 12)));
  }
  if (plan.conflicts.empty()) return OkStatus();
  PrintNotice(Cat(plan.join.kind == Join::kConflict ? "resolve the conflicts, and 'git commit'"
                                                    : "resolve the conflicts",
                  "; 'snapctl cat ", ref, " /workspace/PATH' prints the guest's file"));
  context.set_exit_status(1);
  return OkStatus();
}

StatusOr<SyncPlan> SyncOnce(const Context& context, const std::string& session) {
  ASSIGN_OR_RETURN(Lineage lineage, TraceRef(context, session));
  ASSIGN_OR_RETURN(const Host host, FindHostOfCopy(lineage.copy, "."));
  const std::unique_ptr<Disks> disks = Disks::OfDaemon(context.client());
  ASSIGN_OR_RETURN(const std::unique_ptr<Job> job, Job::Create(*disks, std::move(lineage), host));
  ASSIGN_OR_RETURN(SyncPlan plan, PlanSync(*job));
  if (plan.moves_base || !plan.offered_commit.empty()) {
    RETURN_IF_ERROR(CarryOutSync(context.client(), session, *job, plan));
  } else {
    plan.notices.emplace_back("there is nothing new to send");
  }
  return plan;
}

Status Sync(Context& context) {
  ASSIGN_OR_RETURN(const std::string name, SessionOrLatest(context.client(), context.operand(0)));
  ASSIGN_OR_RETURN(const v1::Session session, context.client().GetSession(name));
  StatusOr<SyncPlan> plan = SyncOnce(context, session.id());
  for (int attempt = 1; attempt < kSyncAttempts && absl::IsAborted(plan.status()); ++attempt) {
    plan = SyncOnce(context, session.id());
  }
  RETURN_IF_ERROR(plan.status());
  RETURN_IF_ERROR(context.PrintResult(SyncToJson(*plan), DescribeSync(*plan)));
  for (const std::string& notice : plan->notices) PrintNotice(notice);
  if (plan->conflicts.empty()) return OkStatus();
  PrintNotice("the conflicts are in the guest's files; have them resolved there");
  context.set_exit_status(1);
  return OkStatus();
}

}  // namespace
}  // namespace snapvm::cli::worktree

namespace snapvm::cli {

void AddWorkTreeCommands(Commands& commands) {
  const Option again = {"again", "", "goes on as if nothing had been applied here yet"};
  const Option unsynced = {"allow-unsynced", "",
                           "reads a disk that may lack the guest's latest writes"};
  commands.push_back(
      {.name = "changes",
       .operands = "[REF]",
       .summary = "shows what 'apply' would write here, with no VM",
       .details =
           "For a session from 'snapctl run': the guest's commits, then a diff from your files to "
           "what they would become. Your own ignore rules count, not the guest's. What would be "
           "left out, and files that your tools run by themselves, are named on stderr. REF is by "
           "default the latest session that was run from this directory.",
       .options = {{"stat", "", "prints only how much each file changes"},
                   {"name-status", "", "prints only A, M or D, a tab and the path"},
                   {"branch", "NAME", "shows what 'apply --branch' would do"},
                   again,
                   unsynced},
       .examples = {"snapctl changes work", "snapctl changes work@7 --stat"},
       .run = worktree::Changes});
  commands.push_back(
      {.name = "apply",
       .operands = "[REF]",
       .summary = "brings a session's commits and edits into this directory, with no VM",
       .details =
           "Merges them with what you have done meanwhile. Commits come as commits, and other "
           "edits as edits. It does all of that or nothing, and a second time it brings only what "
           "is new. Conflicts are marked as git marks them, and it then exits with 1.\n\n"
           "It leaves out ignored files, whatever would make git run something, and links that "
           "lead outside. It never overwrites a file that was not copied in. REF is by default "
           "the latest session that was run from this directory.",
       .options = {{"branch", "NAME", "puts the work on this branch, and changes no file here"},
                   again,
                   unsynced},
       .examples = {"snapctl apply work", "snapctl apply work@7 --branch agent"},
       .run = worktree::Apply});
  commands.push_back(
      {.name = "sync",
       .operands = "[SESSION]",
       .summary = "sends this directory's newer commits and edits into a session",
       .details = "Merges them with the guest's work, while its processes go on. Conflicts are "
                  "marked in the guest's files, and it then exits with 1.",
       .examples = {"snapctl sync work"},
       .run = worktree::Sync});
}

}  // namespace snapvm::cli
