// snapshot, and its ls and rm.
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"

namespace snapvm::cli {
namespace {

Status TakeSnapshot(Context& context) {
  v1::CreateSnapshotRequest request;
  request.set_session(context.operand(0));
  request.set_name(context.Value("name"));
  request.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, context.client().CreateSnapshot(request));
  return context.PrintResult(snapshot, Printable(snapshot.id()) + "\n");
}

Status ListSnapshots(Context& context) {
  v1::ListSnapshotsRequest request;
  request.set_session(context.operand(0));
  request.set_kept_only(context.Has("kept"));
  ASSIGN_OR_RETURN(const std::vector<v1::Snapshot> snapshots,
                   context.client().ListSnapshots(request));
  if (context.json())
    return PrintJsonList(snapshots, &v1::ListSnapshotsResponse::mutable_snapshots);
  Table table({"ID", "OF", "CAUSE", "TAKEN", "ADDED", "RUNS UNDER", "KEPT", "NAMES"});
  for (const v1::Snapshot& snapshot : snapshots) {
    table.AddRow({ShortId(snapshot.id()), SnapshotSource(snapshot),
                  Words(v1::Snapshot::Cause_Name(snapshot.cause())),
                  FormatAge(snapshot.create_time()), FormatSize(snapshot.cost().added_bytes()),
                  FormatAccelerator(snapshot.platform()), snapshot.kept() ? "yes" : "no",
                  absl::StrJoin(snapshot.names(), ", ")});
  }
  return Print(table.Render());
}

Status RemoveSnapshots(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& ref, const std::string& id) {
    v1::DeleteSnapshotRequest request;
    request.set_ref(ref);
    request.set_request_id(id);
    RETURN_IF_ERROR(context.client().DeleteSnapshot(request));
    return context.PrintResult(v1::DeleteSnapshotResponse(), "");
  });
}

}  // namespace

void AddSnapshotCommands(Commands& commands) {
  commands.push_back(
      {.name = "snapshot",
       .operands = "SESSION",
       .summary = "takes a snapshot and keeps it; also lists and removes them",
       .details = "Prints its id. For a session called ls or rm, put -- before the name.",
       .options = {{"name", "NAME", "a name for the snapshot"}, RequestIdOption()},
       .examples = {"snapctl snapshot work --name tests-pass"},
       .run = TakeSnapshot});
  commands.push_back({.name = "snapshot ls",
                      .operands = "[SESSION]",
                      .summary = "lists snapshots, oldest first",
                      .options = {{"kept", "", "only those taken with 'snapctl snapshot'"}},
                      .examples = {"snapctl snapshot ls work --kept"},
                      .run = ListSnapshots});
  commands.push_back({.name = "snapshot rm",
                      .operands = "REF...",
                      .summary = "removes snapshots",
                      .details = "Those that descend from them are unharmed.",
                      .options = {RequestIdOption()},
                      .examples = {"snapctl snapshot rm tests-pass"},
                      .run = RemoveSnapshots});
}

}  // namespace snapvm::cli
