#include "clients/cli/report/timeline.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/report/page.h"
#include "policy/file.h"
#include "policy/rule.h"
#include "proto/times.h"

namespace snapvm::cli::report {
namespace {

using v1::Event;

constexpr size_t kMaxGroupBytes = 8 * kMiB;
constexpr size_t kMaxHosts = 200;
constexpr size_t kMaxLineBytes = 400;
constexpr size_t kMaxPolicyBytes = 64 * kKiB;
constexpr size_t kMaxRequestBytes = 4 * kKiB;
constexpr int kMaxListed = 16;
constexpr int64_t kMaxSeconds = 253'402'300'799;  // The end of the year 9999.

std::string Line(std::string_view bytes) { return Printable(bytes, kMaxLineBytes); }

template <typename Items>
std::string FirstFew(const Items& items) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t shown = std::min<int64_t>(size, kMaxListed);
  return absl::StrJoin(items.begin(), std::next(items.begin(), shown), ", ") +
         (shown < size ? ", ..." : "");
}

// One more than are listed, so that the list says that it is cut.
void AddFirstFew(const std::set<uint64_t>& from, std::set<uint64_t>& to) {
  const auto count = std::min<int64_t>(std::ssize(from), kMaxListed + 1);
  to.insert(from.begin(), std::next(from.begin(), count));
}

void NoteOtherSteps(const std::set<uint64_t>& steps, const char* which, Row& row) {
  if (steps.empty()) return;
  row.details.notes.push_back(Cat("Its files may be the work of ",
                                  steps.size() > 1 ? "steps " : "step ", FirstFew(steps), ", ",
                                  which, "."));
}

void AddFact(Row& row, const char* name, const std::string& value) {
  if (!value.empty()) row.facts.emplace_back(name, Line(value));
}

Row RowOf(const Event& event, std::string kind, std::string what) {
  Row row{.entry = event.sequence(),
          .time_ms = std::clamp<int64_t>(event.time().seconds(), 0, kMaxSeconds) * 1000 +
                     event.time().nanos() / 1'000'000,
          .kind = std::move(kind),
          .what = std::move(what),
          .title = Line(event.detail())};
  AddFact(row, "By", event.has_step() ? event.step().caller() : event.caller());
  return row;
}

// A turn always overlaps the command that it is part of.
bool OverlapsOthers(const v1::Step& step) {
  return std::ranges::any_of(step.overlapping_steps(), [&](uint64_t other) {
    return !step.turn().has_command_step() || other != step.turn().command_step();
  });
}

Row PlainStepRow(const Event& event) {
  const v1::Step& step = event.step();
  Row row = RowOf(event, "step", Words(v1::Step::Kind_Name(step.kind())));
  row.steps = {step.number()};
  row.title = Line(step.summary());
  const Table::Cell outcome = StepOutcome(step);
  row.result = outcome.text;
  row.tone = outcome.color == Color::kGreen ? "good"
             : outcome.color == Color::kRed ? "bad"
                                            : "warn";
  if (step.has_end_time()) row.took = FormatDuration(Between(step.start_time(), step.end_time()));
  row.refusals = step.network().refused();
  AddFact(row, "Error", step.error().message());
  AddFact(row, "Tool", step.tool());
  row.is_turn = step.kind() == v1::Step::TURN;
  if (row.is_turn) AddFact(row, "Request", step.summary());
  if (!step.turn().answer().empty()) row.title = Line(step.turn().answer());
  if (step.kind() == v1::Step::MARK) AddFact(row, "By", "the guest, which chose its text");
  if (step.turn().has_command_step()) {
    AddFact(row, "Part of", Cat("step ", step.turn().command_step()));
  }
  AddFact(row, "Overlaps steps", FirstFew(step.overlapping_steps()));
  AddFact(row, "Snapshot", step.snapshot());
  if (step.disk_unsynced()) {
    row.details.gap = kNotSynced;
    row.details.notes.push_back(
        Cat("The guest did not sync its disk, which may lack this step's writes. To see the files "
            "as the guest saw them: snapctl inspect ",
            ShortId(step.snapshot())));
  }
  if (step.number() == 0 || !TouchesMachine(step)) return row;
  row.snapshot_before = step.snapshot_before();
  row.snapshot = step.snapshot();
  if (step.snapshot().empty()) {
    const char* why = step.state() == v1::Step::RUNNING ? "it had not ended"
                      : step.state() == v1::Step::INTERRUPTED
                          ? "it was interrupted"
                          : "snapshots were taken only on request";
    row.details.gap = kNotCaptured;
    row.details.notes.push_back(
        Cat("It is not captured: ", why,
            ". What it wrote shows only if a later snapshot still has it."));
  } else if (OverlapsOthers(step)) {
    row.details.notes.emplace_back("Its files also show the work of the steps that it overlaps.");
  }
  return row;
}

std::string HostName(const v1::Connection& connection) {
  const std::string& host = connection.host();
  if (host.empty()) return "hosts not on record";
  if (connection.port() == 0) return Line(host);
  const bool bracketed = host.find(':') != std::string::npos;
  return Line(Cat(bracketed ? Cat("[", host, "]") : host, ":", connection.port()));
}

std::string Reason(const v1::Connection& connection) {
  return connection.detail().empty() ? Words(v1::Connection::Refusal_Name(connection.refusal()))
                                     : Line(connection.detail());
}

void AddRequest(const Event& event, Row& row) {
  const v1::HttpRequest& request = event.connection().request();
  AddFact(row, "Secrets", FirstFew(request.secrets()));
  if (request.has_turn_step()) AddFact(row, "Turn", Cat("step ", request.turn_step()));
  if (event.kind() == Event::REQUEST_ENDED) {
    AddFact(row, "Answer", request.answer_recorded() ? "on record" : "not on record");
  }
  const auto add = [&](const char* title, const std::string& text) {
    if (text.empty()) return;
    const char* rest =
        text.size() > kMaxRequestBytes ? "\n(cut: 'snapctl --json log' has all)" : "";
    row.details.blocks.push_back({title, {{"text", text.substr(0, kMaxRequestBytes) + rest}}});
  };
  if (request.url().size() > kMaxLineBytes / 2 && !BeginsAttempt(event)) add("URL", request.url());
  add("Headers", absl::StrJoin(request.headers(), "\n"));
  add("Start of the body", request.body_start());
}

Row ConnectionRow(const Event& event) {
  const v1::Connection& connection = event.connection();
  const bool opened = connection.id() != 0;
  Row row = RowOf(event, "network", KindOfAttempt(connection));
  row.steps.assign(connection.steps().begin(),
                   connection.steps().begin() + std::min(connection.steps_size(), kMaxListed));
  row.title = Line(FormatConnection(connection));
  if (event.kind() == Event::NETWORK_REFUSED) {
    row.result = opened ? "cut" : "refused";
    row.tone = "refused";
    AddFact(row, "Why", Reason(connection));
  } else {
    const Table::Cell outcome = AttemptOutcome(event);
    row.result = outcome.text;
    row.tone = outcome.color == Color::kRed ? "bad" : "";
  }
  AddFact(row, "Host", HostName(connection));
  AddFact(row, "Address", connection.address());
  AddFact(row, "Rule", connection.rule());
  AddFact(row, "Approval", connection.approval_id());
  AddFact(row, "Tools", FirstFew(connection.tools()));
  AddFact(row, "During", row.steps.empty() ? "no step: only background processes ran" : "");
  if (connection.inspected()) AddFact(row, "Inspected", "each request has a row of its own");
  if (connection.has_request()) AddRequest(event, row);
  if (opened && !BeginsAttempt(event)) {
    if (connection.has_start_time()) {
      row.took = FormatDuration(Between(connection.start_time(), event.time()));
    }
    AddFact(row, "Sent", FormatSize(connection.sent_bytes()));
    AddFact(row, "Received", FormatSize(connection.received_bytes()));
  }
  return row;
}

Row ApprovalRow(const Event& event) {
  using v1::Approval;
  const Approval& approval = event.approval();
  const Approval::State state = approval.state();
  Row row = RowOf(event, "approval", "approval");
  row.title = Line(Cat(Words(Approval::Kind_Name(approval.kind())), " ", approval.subject()));
  row.result = state == Approval::PENDING ? "asked" : Words(Approval::State_Name(state));
  if (state == Approval::PENDING) row.tone = "warn";
  if (state == Approval::APPROVED) row.tone = "good";
  if (state == Approval::REJECTED || state == Approval::EXPIRED) row.tone = "refused";
  row.facts.clear();
  AddFact(row, "By", state == Approval::PENDING ? approval.requester() : approval.decider());
  if (state != Approval::PENDING) AddFact(row, "Asked by", approval.requester());
  AddFact(row, "Comment", approval.comment());
  if (approval.scope() == Approval::SESSION) AddFact(row, "Reach", "the rest of the session");
  AddFact(row, "Rule", approval.rule());
  AddFact(row, "Details", FirstFew(approval.details()));
  AddFact(row, "Approval", approval.id());
  return row;
}

std::set<std::string> RulesOf(const v1::Policy& policy) {
  std::set<std::string> rules;
  const auto add = [&](const auto& list, const std::string& suffix) {
    for (const auto& rule : list) rules.insert(policy::Describe(rule) + suffix);
  };
  const auto add_secrets = [&](const auto& names, const std::string& suffix) {
    for (const std::string& name : names) rules.insert(Cat("secret ", name, suffix));
  };
  add(policy.network(), "");
  add_secrets(policy.secrets(), "");
  for (const std::string& name : policy.exclusive_secrets()) {
    rules.insert("exclusive secret " + name);
  }
  for (const v1::NetworkRule& turn : policy.turns()) rules.insert("turn " + policy::Subject(turn));
  if (policy.record_answers_bytes() > 0) {
    rules.insert("record answers up to " + FormatSize(policy.record_answers_bytes()));
  }
  add(policy.commands(), " (command)");
  add(policy.writes(), " (write)");
  for (const v1::ToolGrant& tool : policy.tools()) {
    rules.insert(Cat(policy::ActionWord(tool.action()), " tool ", tool.name()));
    add(tool.network(), " for tool " + tool.name());
    add_secrets(tool.secrets(), " for tool " + tool.name());
  }
  return rules;
}

// Puts the row of something's end in place of that of its start.
void FinishRelay(Row& start, Row end) {
  end.entry = start.entry;
  end.time_ms = start.time_ms;
  // A request's headers come with its start.
  std::vector<Block>& blocks = end.details.blocks;
  blocks.insert(blocks.begin(), start.details.blocks.begin(), start.details.blocks.end());
  start = std::move(end);
}

}  // namespace

void Timeline::Add(const Event& event) {
  const std::optional<std::string> loss = losses_.Add(event);
  const bool sets_policy = event.step().kind() == v1::Step::SET_POLICY;
  if (!sets_policy) AddWaitingPolicy();
  if (event.has_step()) {
    AddStep(event);
    AddWaitingPolicy();
  } else if (event.has_connection()) {
    AddConnection(event);
  } else if (event.has_approval()) {
    Append(ApprovalRow(event), RowGroup::kDecisions);
  } else if (event.kind() == Event::POLICY_SET) {
    waiting_policy_ = event;
  } else if (event.kind() == Event::CALL_REFUSED) {
    Row row = RowOf(event, "policy", "call");
    row.result = row.tone = "refused";
    Append(std::move(row), RowGroup::kRefusals);
  } else {
    AddState(event, loss);
  }
  TrackUncaptured(event);
  if (NamesHead(event)) snapshot_ = event.snapshot();
}

void Timeline::TrackUncaptured(const Event& event) {
  const v1::Step& step = event.step();
  if (NamesHead(event) && event.snapshot() != snapshot_ && !step.disk_unsynced()) {
    // The diff of a step that is running begins before this snapshot.
    for (const uint64_t number : running_) AddFirstFew(uncaptured_, spanned_[number]);
    uncaptured_.clear();
  }
  if (event.kind() == Event::STEP_STARTED) running_.insert(step.number());
  if (event.kind() != Event::STEP_ENDED || !TouchesMachine(step)) return;
  running_.erase(step.number());
  spanned_.erase(step.number());
  if (step.snapshot().empty() || step.disk_unsynced()) uncaptured_.insert(step.number());
}

Row Timeline::StepRow(const Event& event) const {
  Row row = PlainStepRow(event);
  if (row.snapshot.empty()) return row;
  const auto spanned = spanned_.find(event.step().number());
  std::set<uint64_t> others = spanned == spanned_.end() ? std::set<uint64_t>() : spanned->second;
  AddFirstFew(uncaptured_, others);
  NoteOtherSteps(others, "which no earlier disk has in full", row);
  return row;
}

void Timeline::AddStep(const Event& event) {
  const uint64_t number = event.step().number();
  if (const auto open = open_steps_.extract(number)) {
    FinishRelay(session_.rows[open.mapped()], StepRow(event));
    return;
  }
  // An earlier step that ends now does not move the start of the range.
  if (number >= range_.first) in_range_ = number <= range_.last;
  if (number < range_.first || number > range_.last) return;
  if (event.kind() == Event::STEP_STARTED) open_steps_[number] = session_.rows.size();
  session_.rows.push_back(StepRow(event));
}

void Timeline::AddConnection(const Event& event) {
  const uint64_t id = event.connection().id();
  const bool opens = BeginsAttempt(event);
  const bool refused = event.kind() == Event::NETWORK_REFUSED;
  const auto open = open_connections_.extract(id);
  const bool ends_row = open && !opens;
  if (in_range_ || ends_row) CountInHost(event);
  if (ends_row && !refused) {
    Row end = ConnectionRow(event);
    size_t& used = used_[static_cast<size_t>(RowGroup::kConnections)];
    if (used >= kMaxGroupBytes) end.details.blocks.clear();
    if (!end.details.blocks.empty()) used += PageBytes(end.details);
    FinishRelay(session_.rows[open.mapped()], std::move(end));
    return;
  }
  if (ends_row) session_.rows[open.mapped()].result = "cut later";
  if (Append(ConnectionRow(event), refused ? RowGroup::kRefusals : RowGroup::kConnections) &&
      opens) {
    open_connections_[id] = session_.rows.size() - 1;
  }
}

void Timeline::CountInHost(const Event& event) {
  const v1::Connection& connection = event.connection();
  std::string name = HostName(connection);
  if (hosts_.size() >= kMaxHosts && !hosts_.contains(name)) name = "all other hosts";
  const auto [place, added] = hosts_.try_emplace(name, session_.hosts.size());
  if (added) {
    session_.hosts.push_back(
        {.name = name, .why = Line(connection.rule()), .entry = event.sequence()});
  }
  Host& host = session_.hosts[place->second];
  const uint64_t attempts = 1 + connection.repeats();
  if (event.kind() == Event::CONNECTION_OPENED) {
    host.connections += attempts;
    return;
  }
  if (connection.has_request() && event.kind() != Event::NETWORK_REFUSED) {
    // Its connection counts its bytes.
    if (BeginsAttempt(event)) ++host.requests;
    if (connection.id() == 0) ++host.failed;
    if (host.why.empty()) host.why = Line(connection.rule());
    return;
  }
  host.sent_bytes += connection.sent_bytes();
  host.received_bytes += connection.received_bytes();
  if (event.kind() != Event::NETWORK_REFUSED) {
    if (connection.id() == 0) host.failed += attempts;
  } else if (std::exchange(host.refused, host.refused + attempts) == 0) {
    host.why = Reason(connection);
    host.entry = event.sequence();
  }
}

void Timeline::AddWaitingPolicy() {
  if (!waiting_policy_) return;
  const Event event = *std::move(waiting_policy_);
  waiting_policy_.reset();
  std::set<std::string> rules = RulesOf(event.policy());
  std::vector<std::string> changes;
  for (const std::string& rule : rules) {
    if (!rules_.contains(rule)) changes.push_back(Cat(had_policy_ ? "added: " : "", rule));
  }
  for (const std::string& rule : rules_) {
    if (!rules.contains(rule)) changes.push_back("dropped: " + rule);
  }
  if (changes.empty()) changes.emplace_back(had_policy_ ? "the same rules" : "no network");
  Row row = RowOf(event, "policy", "policy");
  row.title = Line(absl::StrJoin(changes, "; "));
  row.result = had_policy_ ? "changed" : "set";
  row.tone = had_policy_ ? "warn" : "";
  const std::string file = policy::FormatPolicyFile(event.policy());
  Block block{"The policy from then on", {{"text", file.substr(0, kMaxPolicyBytes)}}};
  if (file.size() > kMaxPolicyBytes) {
    block.pieces.push_back({"cut", "The rest is not in this page: see snapctl log --json"});
  }
  row.details.blocks.push_back(std::move(block));
  Append(std::move(row), RowGroup::kDecisions);
  rules_ = std::move(rules);
  had_policy_ = true;
}

void Timeline::AddState(const Event& event, const std::optional<std::string>& loss) {
  Row row = RowOf(event, "state", Words(Event::Kind_Name(event.kind())));
  if (event.kind() == Event::FAILED) row.result = "failed";
  if (event.kind() == Event::SNAPSHOT_REMOVED) row.result = "removed";
  if (event.kind() == Event::TURN_HELD) row.result = "held";
  if (event.kind() == Event::SNAPSHOTS_EXPIRED) row.result = "expired";
  if (!row.result.empty()) row.tone = event.kind() == Event::FAILED ? "bad" : "warn";
  AddFact(row, "Command", event.command_id());
  AddFact(row, "Snapshot", event.snapshot());
  // What a background process writes between two steps is in the diff of neither.
  if (NamesHead(event) && event.snapshot() != snapshot_) {
    row.snapshot_before = snapshot_;
    row.snapshot = event.snapshot();
    NoteOtherSteps(uncaptured_, "which no earlier disk has in full", row);
    NoteOtherSteps(running_, "which had not ended", row);
  }
  if (loss) {
    row.details.gap = kNotCaptured;
    row.details.notes.push_back(Cat("What the session did after snapshot ", ShortId(snapshot_),
                                    " is not captured: ", Line(*loss), "."));
  }
  Append(std::move(row), RowGroup::kStates);
}

bool Timeline::Append(Row row, RowGroup group) {
  if (!in_range_) return false;
  const auto index = static_cast<size_t>(group);
  if (used_[index] >= kMaxGroupBytes) {
    ++left_out_[index];
    return false;
  }
  used_[index] += PageBytes(row);
  session_.rows.push_back(std::move(row));
  return true;
}

void Timeline::Finish(const std::string& ref) {
  AddWaitingPolicy();
  constexpr const char* kKinds[] = {"network", "refused", "approval,policy", "state,snapshot"};
  for (size_t group = 0; group < left_out_.size(); ++group) {
    if (left_out_[group] == 0) continue;
    session_.notes.push_back(Cat("The timeline has no room for its last ", left_out_[group],
                                 " events of one kind: snapctl log ", ref, " --kind ",
                                 kKinds[group]));
  }
}

}  // namespace snapvm::cli::report
