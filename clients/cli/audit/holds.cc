// audit hold, release and holds.

#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "snapvm/audit.h"

namespace snapvm::cli {
namespace {

Status HoldSessions(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string&) -> Status {
    v1::PlaceHoldRequest request;
    request.set_session(name);
    request.set_reason(context.Value("reason"));
    ASSIGN_OR_RETURN(const v1::Hold hold, AuditClient(context.client()).PlaceHold(request));
    return context.PrintResult(hold, "");
  });
}

Status ReleaseSessions(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string&) -> Status {
    v1::ReleaseHoldRequest request;
    request.set_session(name);
    request.set_holder(context.Value("holder"));
    ASSIGN_OR_RETURN(const auto response, AuditClient(context.client()).ReleaseHold(request));
    if (!response.released())
      PrintNotice(Cat("session ", Quoted(name), " had no hold by ",
                      context.Has("holder") ? Quoted(request.holder()) : "you"));
    return context.PrintResult(response, "");
  });
}

Status ListHolds(Context& context) {
  ASSIGN_OR_RETURN(const std::vector<v1::Hold> holds, AuditClient(context.client()).ListHolds());
  if (context.json()) return PrintJsonList(holds, &v1::ListHoldsResponse::mutable_holds);
  Table table({"SESSION", "ID", "BY", "SINCE", "REASON"});
  for (const v1::Hold& hold : holds) {
    table.AddRow({hold.session_name(), hold.session_id(), hold.holder(),
                  FormatTime(hold.create_time()), hold.reason()});
  }
  return Print(table.Render());
}

}  // namespace

void AddHoldCommands(Commands& commands) {
  commands.push_back(
      {.name = "audit hold",
       .operands = "SESSION...",
       .summary = "keeps a session's record and snapshots until it is released",
       .details = "None of its snapshots expires or can be removed, and it cannot be purged. It "
                  "works as before, and its owner is not told. Its forks are not held with it.",
       .options = {{"reason", "TEXT", "why, for the daemon's record"}},
       .examples = {"snapctl audit hold work --reason 'ticket 4711'"},
       .run = HoldSessions});
  commands.push_back({.name = "audit release",
                      .operands = "SESSION...",
                      .summary = "ends your hold on a session",
                      .options = {{"holder", "NAME", "ends this token's hold instead; for admins"}},
                      .examples = {"snapctl audit release work"},
                      .run = ReleaseSessions});
  commands.push_back({.name = "audit holds",
                      .summary = "lists the sessions that are held",
                      .examples = {"snapctl audit holds"},
                      .run = ListHolds});
}

}  // namespace snapvm::cli
