// purge.
#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "snapvm/history.h"

namespace snapvm::cli {
namespace {

void ReportWhatRemains(const Client& client, const v1::Session& session) {
  v1::ListSnapshotsRequest request;
  request.set_session(session.id());
  const StatusOr<std::vector<v1::Snapshot>> left = client.ListSnapshots(request);
  if (!left.ok() || left->empty()) return;
  PrintNotice(Cat(left->size(), " of the snapshots of ", Quoted(session.name()),
                  left->size() == 1 ? " stays" : " stay",
                  ", in use by other sessions, images or calls; see 'snapctl snapshot ls ",
                  session.id(), "'"));
}

Status Purge(Context& context) {
  bool purged = false;
  Status status = context.ForEachOperand(0, [&](const std::string& name, const std::string& id) {
    // Only for the remark: a retry finds no session, and must succeed all the same.
    const StatusOr<v1::Session> session = context.client().GetSession(name);
    v1::PurgeSessionRequest request;
    request.set_session(name);
    request.set_reason(context.Value("reason"));
    request.set_request_id(id);
    RETURN_IF_ERROR(HistoryClient(context.client()).PurgeSession(request));
    purged = true;
    if (session.ok()) ReportWhatRemains(context.client(), *session);
    return context.PrintResult(v1::PurgeSessionResponse(), "");
  });
  if (purged && IsTerminal(STDERR_FILENO)) {
    PrintNotice(
        "purged; it leaves the store's files at the next collection, or now with 'snapctl gc'");
  }
  return status;
}

}  // namespace

void AddPurgeCommands(Commands& commands) {
  commands.push_back(
      {.name = "purge",
       .operands = "SESSION...",
       .summary = "erases the records of removed or imported sessions",
       .details = "For admins, and cannot be undone. The session's snapshots go too, named ones "
                  "included, but for those that other sessions or images use. The daemon's own "
                  "record says who purged what. A name means the latest session that had it; "
                  "'snapctl ls --removed' has the ids.\n\n"
                  "Pages of memory, disk and output can no longer be reached through the API. "
                  "The next collection takes them out of the store's files.",
       .options = {{"reason", "TEXT", "why, for the daemon's record"}, RequestIdOption()},
       .examples = {"snapctl purge work --reason 'ticket 4711'"},
       .run = Purge});
}

}  // namespace snapvm::cli
