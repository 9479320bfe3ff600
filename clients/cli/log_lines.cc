// Events as lines of text.
#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/history.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

using v1::Event;

constexpr size_t kMaxLabelBytes = 60;
constexpr size_t kMaxListed = 8;

// In capitals, so that it stands out without colour too.
constexpr char kRefused[] = "REFUSED";

struct Line {
  std::string step;
  Table::Cell what = "";
  Table::Cell result = "";
  std::string took;
  std::string snapshot;
  std::string caller;
  std::vector<std::string> details;
  bool alarming = false;

  void Add(std::string detail) {
    if (!detail.empty()) details.push_back(std::move(detail));
  }
  void AddNamed(std::string_view name, const std::string& value) {
    if (!value.empty()) Add(Cat("(", name, " ", value, ")"));
  }
};

template <typename Items>
std::string FirstFew(const Items& items) {
  const auto size = static_cast<size_t>(items.size());
  const auto end = items.begin() + static_cast<ptrdiff_t>(std::min(size, kMaxListed));
  return absl::StrJoin(items.begin(), end, ", ") + (size > kMaxListed ? ", ..." : "");
}

void AddStep(const v1::Step& step, Line& line) {
  line.step = Cat(step.number());
  line.what = Words(v1::Step::Kind_Name(step.kind()));
  line.result = StepOutcome(step);
  if (step.has_end_time()) line.took = FormatDuration(Between(step.start_time(), step.end_time()));
  line.snapshot = step.snapshot();
  line.caller = step.caller();
  line.Add(StepSummary(step));
  if (step.kind() == v1::Step::MARK) line.Add("(the guest's word)");
  if (step.turn().has_command_step()) line.Add(Cat("(in step ", step.turn().command_step(), ")"));
  if (step.disk_unsynced()) line.Add("(DISK NOT SYNCED)");
  if (!step.labels().empty()) line.Add(Cat("[", FormatLabels(step.labels(), kMaxLabelBytes), "]"));
  line.AddNamed("tool", step.tool());
  std::vector<uint64_t> others(step.overlapping_steps().begin(), step.overlapping_steps().end());
  if (step.turn().has_command_step()) std::erase(others, step.turn().command_step());
  line.AddNamed("overlaps", FirstFew(others));
  if (step.network().refused() > 0) line.Add(Cat("(", step.network().refused(), " refused)"));
  if (step.has_error()) line.Add("error: " + step.error().message());
}

void AddConnection(const Event& event, Line& line) {
  const v1::Connection& connection = event.connection();
  const bool opened = connection.id() != 0;
  // The column is narrow, and more than one step is rare.
  if (connection.steps_size() == 1) line.step = Cat(connection.steps(0));
  if (connection.request().has_turn_step()) line.step = Cat(connection.request().turn_step());
  line.what = KindOfAttempt(connection);
  line.Add(FormatConnection(connection));
  line.alarming = event.kind() == Event::NETWORK_REFUSED;
  line.result =
      line.alarming ? Table::Cell(opened ? "CUT" : kRefused, Color::kRed) : AttemptOutcome(event);
  if (opened && !BeginsAttempt(event)) {
    if (connection.has_start_time()) {
      line.took = FormatDuration(Between(connection.start_time(), event.time()));
    }
    line.Add(Cat("sent ", FormatSize(connection.sent_bytes()), ", received ",
                 FormatSize(connection.received_bytes())));
  }
  if (connection.address() != connection.host()) line.AddNamed("at", connection.address());
  line.AddNamed("rule:", connection.rule());
  line.AddNamed("secret", FirstFew(connection.request().secrets()));
  if (connection.inspected()) line.Add("(inspected)");
  line.AddNamed("approval", connection.approval_id());
  line.AddNamed("tool", FirstFew(connection.tools()));
  if (line.step.empty()) line.AddNamed("steps", FirstFew(connection.steps()));
}

void AddApproval(const v1::Approval& approval, Line& line) {
  line.what = "approval";
  const std::string state = Words(v1::Approval::State_Name(approval.state()));
  if (approval.state() == v1::Approval::PENDING) {
    line.result = {"asked", Color::kYellow};
    line.caller = approval.requester();
  } else {
    line.alarming =
        approval.state() == v1::Approval::REJECTED || approval.state() == v1::Approval::EXPIRED;
    const bool approved = approval.state() == v1::Approval::APPROVED;
    line.result = line.alarming
                      ? Table::Cell(v1::Approval::State_Name(approval.state()), Color::kRed)
                      : Table::Cell(state, approved ? Color::kGreen : Color::kDim);
    line.caller = approval.decider();
  }
  line.Add(Cat(approval.id(), ": ", Words(v1::Approval::Kind_Name(approval.kind())), " ",
               approval.subject()));
  if (approval.scope() == v1::Approval::SESSION) line.Add("(for the session)");
  line.AddNamed("rule:", approval.rule());
  line.AddNamed("comment:", approval.comment());
}

Line LineOf(const Event& event) {
  Line line{.snapshot = event.snapshot()};
  if (event.has_step()) {
    AddStep(event.step(), line);
  } else if (event.has_connection()) {
    AddConnection(event, line);
  } else if (event.has_approval()) {
    AddApproval(event.approval(), line);
  } else if (event.kind() == Event::POLICY_SET) {
    line.what = "policy";
    line.result = "set";
  } else if (event.kind() == Event::CALL_REFUSED) {
    line.what = "call";
    line.result = {kRefused, Color::kRed};
    line.alarming = true;
  } else if (event.kind() == Event::TURN_HELD || event.kind() == Event::TURN_RELEASED) {
    line.what = "turn";
    line.result = {event.kind() == Event::TURN_HELD ? "held" : "let go", Color::kYellow};
  } else if (event.kind() == Event::SNAPSHOT_REMOVED) {
    line.what = "snapshot";
    line.result = {"removed", Color::kYellow};
  } else if (event.kind() == Event::SNAPSHOTS_EXPIRED) {
    line.what = "snapshots";
    line.result = {"expired", Color::kYellow};
  } else {
    line.what = {Words(Event::Kind_Name(event.kind())),
                 event.kind() == Event::FAILED ? Color::kRed : Color::kDim};
  }
  if (!event.caller().empty()) line.caller = event.caller();
  // An approval's event only repeats its subject there.
  if (!event.has_approval() && !event.detail().empty()) {
    line.Add(Cat(event.command_id(), event.command_id().empty() ? "" : ": ", event.detail()));
  }
  return line;
}

// What the events for the start and the end of a step or a connection have in common.
auto SubjectOf(const Event& event) {
  const v1::Connection& connection = event.connection();
  return std::tuple(event.has_step(), event.step().number(), connection.id(),
                    connection.start_time().seconds());
}

bool IsStart(const Event& event) {
  return event.kind() == Event::STEP_STARTED || BeginsAttempt(event);
}

}  // namespace

std::string RenderLog(const std::vector<Event>& events, bool headings, bool color) {
  std::set<decltype(SubjectOf(Event()))> ended;
  for (const Event& event : events) {
    if (!IsStart(event) && (event.has_step() || event.has_connection())) {
      ended.insert(SubjectOf(event));
    }
  }
  Table table;
  if (headings) {
    table = Table({"TIME", "STEP", "WHAT", "RESULT", "TOOK", "SNAPSHOT", "BY", "DETAIL"});
  }
  for (const Event& event : events) {
    if (IsStart(event) && ended.contains(SubjectOf(event))) continue;
    const Line line = LineOf(event);
    table.AddRow({{FormatTime(event.time()), Color::kDim},
                  {line.step, Color::kBold},
                  line.what,
                  line.result,
                  line.took,
                  ShortId(line.snapshot),
                  line.caller,
                  {absl::StrJoin(line.details, "  "), line.alarming ? Color::kRed : Color::kNone}});
  }
  return table.Render(color, {19, 4, 14, 8, 7, 12, 5});
}

}  // namespace snapvm::cli
