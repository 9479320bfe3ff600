// snapctl approvals, approve and reject.
#include "clients/cli/policy/approvals.h"

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "proto/times.h"
#include "snapvm/policy.h"

namespace snapvm::cli {
namespace {

using v1::Approval;

constexpr std::chrono::seconds kRemarkDelay(1);

Table::Cell StateOf(const Approval& approval) {
  if (approval.state() == Approval::PENDING) {
    const auto left = std::chrono::ceil<std::chrono::seconds>(
        std::max(Between(TimestampNow(), approval.expire_time()), Duration::zero()));
    return {FormatDuration(left) + " left", Color::kYellow};
  }
  return {Words(Approval::State_Name(approval.state())),
          approval.state() == Approval::APPROVED ? Color::kGreen : Color::kRed};
}

// Nothing of the subject is left out, since it is what the approver agrees to.
void AddRows(const Approval& approval, Table& table) {
  table.AddRow({approval.id(), approval.session_name(), approval.requester(), StateOf(approval),
                Words(Approval::Kind_Name(approval.kind())), approval.subject()});
  if (approval.state() != Approval::PENDING) return;
  table.AddRow({"", "", "", "", "", {"  rule: " + approval.rule(), Color::kDim}});
  for (const std::string& detail : approval.details()) {
    table.AddRow({"", "", "", "", "", {"  " + detail, Color::kDim}});
  }
}

Status Follow(Context& context) {
  Status printed;
  const auto take = [&](const v1::WatchApprovalsResponse& update) {
    Table table;
    if (update.has_approval()) AddRows(update.approval(), table);
    printed = context.PrintResult(update, table.Render(UseColor(), {12, 12, 8, 10, 10}));
    return printed.ok();
  };
  RETURN_IF_ERROR(PolicyClient(context.client()).WatchApprovals(context.operand(0), take));
  return printed;
}

Status List(Context& context) {
  if (context.Has("follow")) return Follow(context);
  ASSIGN_OR_RETURN(const std::vector<Approval> approvals,
                   PolicyClient(context.client()).ListApprovals(context.operand(0)));
  if (context.json())
    return PrintJsonList(approvals, &v1::ListApprovalsResponse::mutable_approvals);
  Table table({"ID", "SESSION", "FROM", "STATE", "KIND", "WHAT"});
  for (const Approval& approval : approvals) AddRows(approval, table);
  return Print(table.Render());
}

Status Decide(Context& context, Approval::State decision) {
  v1::DecideApprovalRequest request;
  request.set_decision(decision);
  request.set_scope(context.Has("session") ? Approval::SESSION : Approval::ONCE);
  request.set_comment(context.Value("comment"));
  return context.ForEachOperand(0, [&](const std::string& id, const std::string&) -> Status {
    request.set_id(Keyword(id));
    ASSIGN_OR_RETURN(const Approval decided,
                     PolicyClient(context.client()).DecideApproval(request));
    return context.PrintResult(decided, "");
  });
}

std::vector<Option> DecisionOptions() {
  return {{"session", "", "also every later request for the same thing in that session"},
          {"comment", "TEXT", "why, for the record and for whoever asked", 'm'}};
}

}  // namespace

void ReportPendingApprovals(const Client& client, const std::string& session,
                            std::function<bool(Approval::Kind)> blocks_call) {
  std::thread([policies = PolicyClient(client), session, blocks_call = std::move(blocks_call)] {
    std::this_thread::sleep_for(kRemarkDelay);
    const auto take = [&](const v1::WatchApprovalsResponse& update) {
      const Approval& approval = update.approval();
      if (approval.state() != Approval::PENDING || !blocks_call(approval.kind())) return true;
      PrintNotice(Cat("the ", Words(Approval::Kind_Name(approval.kind())), " ",
                      Quoted(approval.subject()), " waits for an approver to run: snapctl approve ",
                      approval.id()));
      return true;
    };
    // The call that is being held reports any trouble with the daemon.
    policies.WatchApprovals(session, take).IgnoreError();
  }).detach();
}

void AddApprovalCommands(Commands& commands) {
  commands.push_back(
      {.name = "approvals",
       .operands = "[SESSION]",
       .summary = "lists the requests that wait for an approver",
       .details = "Oldest first. Those that have ended are in 'snapctl log'.",
       .options = {{"follow", "", "goes on to print requests as they come and end", 'f'}},
       .examples = {"snapctl approvals -f"},
       .run = List});
  commands.push_back({.name = "approve",
                      .operands = "ID...",
                      .summary = "lets a waiting connection, request, command or write go ahead",
                      .options = DecisionOptions(),
                      .examples = {"snapctl approve \"$id\" --session"},
                      .run = [](Context& context) { return Decide(context, Approval::APPROVED); }});
  commands.push_back({.name = "reject",
                      .operands = "ID...",
                      .summary = "refuses a waiting connection, request, command or write",
                      .options = DecisionOptions(),
                      .examples = {"snapctl reject \"$id\" -m 'use the mirror'"},
                      .run = [](Context& context) { return Decide(context, Approval::REJECTED); }});
}

}  // namespace snapvm::cli
