#include "server/records/session_change.h"

#include <algorithm>

#include "proto/times.h"
#include "server/records/chain.h"
#include "server/records/session_state.h"
#include "server/records/snapshots.h"
#include "snapshot/lineage.h"
#include "snapshot/roots.h"

namespace snapvm::server {
namespace {

using snapshot::Key;

constexpr int kMaxOverlappingSteps = 1000;
constexpr size_t kMaxSummaryBytes = 300;

// Not so the events that share a caller's commit by chance, such as the guest's connections.
bool CallersCause(v1::Event::Kind kind) {
  return kind == v1::Event::SNAPSHOT_TAKEN || kind == v1::Event::SNAPSHOT_REMOVED ||
         kind == v1::Event::PAUSED || kind == v1::Event::RESUMED || kind == v1::Event::REMOVED ||
         kind == v1::Event::POLICY_SET || kind == v1::Event::CALL_REFUSED ||
         kind == v1::Event::RELEASED || kind == v1::Event::CLAIMED;
}

uint64_t BytesIn(const snapshot::Transaction& transaction) {
  uint64_t bytes = 0;
  for (const auto& [key, value] : transaction.batch()) bytes += value ? value->size() : 0;
  return bytes;
}

}  // namespace

bool SessionChange::IsOpen(uint64_t step) const {
  const auto& open = record_.open_steps();
  return std::find(open.begin(), open.end(), step) != open.end();
}

void SessionChange::SetState(v1::Session::State state) {
  const bool starts = state == v1::Session::RUNNING && info().state() != state;
  info().set_state(state);
  info().clear_pause_reason();
  info().clear_failure();
  if (state == v1::Session::RUNNING) info().clear_paused_by();
  if (starts && info().settings().pause_at_ttl()) RenewLifetime();
}

void SessionChange::SetPauseReason(v1::Session::PauseReason reason) {
  info().set_pause_reason(reason);
  if (HasTtlStopped(info())) info().clear_expire_time();
}

void SessionChange::SetHead(const v1::Snapshot& snapshot) {
  info().set_head_snapshot(snapshot.id());
  *info().mutable_machine() = snapshot.machine();
  *info().mutable_platform() = snapshot.platform();
}

std::optional<records::Agent> SessionChange::agent() const {
  return record_.has_agent() ? std::optional(record_.agent()) : std::nullopt;
}

void SessionChange::SetAgent(const std::optional<records::Agent>& agent) {
  record_.clear_agent();
  if (agent) *record_.mutable_agent() = *agent;
}

void SessionChange::RenewLifetime() {
  info().clear_expire_time();
  const int64_t seconds =
      std::chrono::ceil<std::chrono::seconds>(FromProto(info().settings().ttl())).count();
  if (seconds <= 0 || HasTtlStopped(info())) return;
  google::protobuf::Timestamp& expiry = *info().mutable_expire_time() = TimestampNow();
  expiry.set_seconds(expiry.seconds() + seconds);
}

void SessionChange::AddCost(const v1::SnapshotCost& cost) {
  const auto add = [](google::protobuf::Duration* sum, const google::protobuf::Duration& more) {
    *sum = ToProto(FromProto(*sum) + FromProto(more));
  };
  for (const uint64_t number : open_steps()) {
    v1::StepCost& step = (*record_.mutable_open_step_costs())[number];
    step.set_snapshots(step.snapshots() + 1);
    v1::SnapshotCost& total = *step.mutable_total();
    total.set_changed_memory_pages(total.changed_memory_pages() + cost.changed_memory_pages());
    total.set_changed_disk_pages(total.changed_disk_pages() + cost.changed_disk_pages());
    total.set_added_bytes(total.added_bytes() + cost.added_bytes());
    add(total.mutable_sync_time(), cost.sync_time());
    add(total.mutable_pause_time(), cost.pause_time());
    add(total.mutable_freeze_time(), cost.freeze_time());
  }
}

void SessionChange::AddEvent(v1::Event::Kind kind, std::string_view detail, v1::Event event) {
  record_.set_last_event(record_.last_event() + 1);
  event.set_sequence(record_.last_event());
  event.set_kind(kind);
  event.set_detail(Printable(detail));
  if (!event.has_time()) *event.mutable_time() = TimestampNow();
  events_.push_back(std::move(event));
}

void SessionChange::RecordRequest(const Request& request) {
  SetCaller(request.caller());
  records::Request outcome;
  outcome.add_session_ids(info().id());
  request.Record(transaction_, outcome);
}

v1::Step SessionChange::BeginStep(const StepIntent& intent) {
  v1::Step step = NewStep(intent);
  record_.add_open_steps(step.number());
  PutStep(step, v1::Event::STEP_STARTED);
  return step;
}

void SessionChange::EndStep(v1::Step& step, const Status& outcome) {
  auto& open = *record_.mutable_open_steps();
  open.erase(std::remove(open.begin(), open.end(), step.number()), open.end());
  auto& costs = *record_.mutable_open_step_costs();
  if (const auto cost = costs.find(step.number()); cost != costs.end()) {
    *step.mutable_cost() = cost->second;
    costs.erase(cost);
  }
  // Beside those that were open when it began, it overlaps all that have begun since.
  for (uint64_t later = step.number() + 1;
       later <= info().last_step() && step.overlapping_steps_size() < kMaxOverlappingSteps;
       ++later) {
    step.add_overlapping_steps(later);
  }
  *step.mutable_end_time() = TimestampNow();
  step.set_state(v1::Step::DONE);
  if (!outcome.ok()) {
    const v1::ErrorReason reason = ReasonOf(outcome);
    step.set_state(reason == v1::STEP_INTERRUPTED ? v1::Step::INTERRUPTED : v1::Step::FAILED);
    step.mutable_error()->set_code(static_cast<int>(outcome.code()));
    step.mutable_error()->set_reason(reason);
    step.mutable_error()->set_message(Printable(ToStd(outcome.message())));
  }
  if (before_step_ends_) before_step_ends_(step);
  PutStep(step, v1::Event::STEP_ENDED);
}

v1::Step SessionChange::AddWholeStep(const StepIntent& intent, const std::string& snapshot) {
  v1::Step step = NewStep(intent);
  *step.mutable_start_time() = intent.request.arrival();
  step.set_snapshot(snapshot);
  EndStep(step, OkStatus());
  return step;
}

StatusOr<v1::Step> SessionChange::LoadStep(uint64_t number) const {
  return db_.catalog().Get(snapshot::kSteps, Key(record_.info().id(), number));
}

Status SessionChange::InterruptSteps(std::string_view cause,
                                     const std::set<std::string>& surviving_commands) {
  const auto open = record_.open_steps();
  for (const uint64_t number : open) {
    ASSIGN_OR_RETURN(v1::Step step, LoadStep(number));
    const bool follows_command = step.kind() == v1::Step::EXEC || step.kind() == v1::Step::TURN;
    if (follows_command && surviving_commands.contains(step.command_id())) continue;
    EndStep(step, Error(v1::STEP_INTERRUPTED, Cat("step ", number, " was interrupted: ", cause)));
  }
  return OkStatus();
}

void SessionChange::PutCommand(const records::Command& command) { commands_.push_back(command); }

void SessionChange::PutStepCommand(uint64_t step, const records::Command& command) {
  step_commands_[step] = command;
}

Status SessionChange::PutPayload(uint64_t step, const records::StepInput& input) {
  ASSIGN_OR_RETURN(const std::optional<records::StepInput> begun,
                   db_.catalog().Find(snapshot::kStepInputs, Key(info().id(), step)));
  records::StepInput& whole = step_inputs_[step] = input;
  if (begun) {
    whole.set_request_type(begun->request_type());
    *whole.mutable_request() = begun->request();
  }
  return OkStatus();
}

void SessionChange::PutSnapshot(const records::Snapshot& snapshot) {
  snapshot::PutSnapshot(transaction_, snapshot);
  snapshots_.push_back(snapshot);
}

StatusOr<records::Session> SessionChange::Finish() {
  const uint64_t bytes_before = BytesIn(transaction_);
  RETURN_IF_ERROR(Complete());
  const uint64_t object_bytes = NewObjectBytes();
  records::Entry first;
  first.set_relabelled(relabelled_);
  for (const records::Snapshot& snapshot : snapshots_) *first.add_snapshots() = snapshot;
  for (records::Command& command : commands_) *first.add_commands() = std::move(command);
  first.mutable_step_commands()->insert(step_commands_.begin(), step_commands_.end());
  first.mutable_step_inputs()->insert(step_inputs_.begin(), step_inputs_.end());
  for (records::Exchange& exchange : exchanges_) *first.add_exchanges() = std::move(exchange);
  RETURN_IF_ERROR(ExtendChain(db_, transaction_, record_, std::move(first), events_));
  transaction_.Put(snapshot::kSessions, info().id(), record_);
  if (!events_.empty() && info().settings().has_push_to() && !info().throw_away()) {
    transaction_.Put(kUnpushed, info().id(), snapshot::LinkTo(info().id()));
  }
  // With every commit, so that a session that is claimed from another host gets its row too.
  if (info().has_expire_time() && info().state() != v1::Session::REMOVED) {
    transaction_.Put(kLifetimes,
                     Key(snapshot::KeyPart(info().expire_time().seconds()), info().id()),
                     snapshot::LinkTo(info().id()));
  }
  added_bytes_ = object_bytes + BytesIn(transaction_) - bytes_before;
  return record_;
}

// Without commands' output and input, which are counted as they come.
uint64_t SessionChange::NewObjectBytes() const {
  uint64_t bytes = 0;
  const auto add = [&](const snapshot::Roots& roots) {
    for (const records::Volume& volume : roots.volumes) bytes += volume.size_bytes();
  };
  for (const records::Snapshot& snapshot : snapshots_) {
    if (snapshot.info().session_id() == record_.info().id())
      bytes += snapshot.info().cost().added_bytes();
  }
  for (const records::Command& command : commands_) add(snapshot::RootsOf(command.spec()));
  for (const auto& [step, input] : step_inputs_) add(snapshot::RootsOf(input));
  for (const records::Exchange& exchange : exchanges_) add(snapshot::RootsOf(exchange));
  return bytes;
}

Status SessionChange::Complete() {
  // Only an event has an entry, so nothing may be written without one.
  if (events_.empty() && !(snapshots_.empty() && commands_.empty())) {
    v1::Event event;
    if (!snapshots_.empty()) event.set_snapshot(snapshots_[0].info().id());
    if (snapshots_.empty()) event.set_command_id(commands_[0].info().id());
    AddEvent(snapshots_.empty() ? v1::Event::COMMAND_ENDED : v1::Event::SNAPSHOT_TAKEN, "", event);
  }
  for (v1::Event& event : events_) {
    if (event.caller().empty() && CallersCause(event.kind())) event.set_caller(caller_);
  }
  for (auto& [step, input] : step_inputs_) {
    if (!input.request().has_content()) continue;
    ASSIGN_OR_RETURN(*input.mutable_request(),
                     snapshot::WriteBlob(db_.volumes(), input.request().content()));
  }
  // A snapshot that the session is put on is covered like its own, since it may outlive its maker.
  const std::string& head = info().head_snapshot();
  const auto is_head = [&](const records::Snapshot& each) { return each.info().id() == head; };
  if (head != former_head_ && !info().throw_away() && std::ranges::none_of(snapshots_, is_head)) {
    ASSIGN_OR_RETURN(snapshots_.emplace_back(), db_.catalog().Get(snapshot::kSnapshots, head));
  }
  // The step keeps this, since its snapshot may expire.
  for (v1::Event& event : events_) {
    if (!event.has_step()) continue;
    v1::Step& step = *event.mutable_step();
    const auto made = std::ranges::find(snapshots_, step.snapshot(),
                                        [](const auto& each) { return each.info().id(); });
    if (made != snapshots_.end()) {
      step.set_disk_unsynced(!made->info().disk_synced());
    } else {
      RETURN_IF_ERROR(MarkIfUnsynced(db_.catalog(), step));
    }
  }
  return OkStatus();
}

v1::Step SessionChange::NewStep(const StepIntent& intent) {
  const bool first = intent.kind == v1::Step::CREATE || intent.kind == v1::Step::FORK;
  info().set_last_step(first ? 0 : info().last_step() + 1);
  v1::Step step;
  step.set_number(info().last_step());
  step.set_kind(intent.kind);
  step.set_state(v1::Step::RUNNING);
  step.set_summary(Summarise(intent.summary));
  *step.mutable_labels() = intent.labels;
  step.set_caller(intent.request.caller().name());
  step.set_request_id(intent.request.id());
  step.set_command_id(intent.command_id);
  step.set_tool(intent.tool);
  *step.mutable_start_time() = TimestampNow();
  step.set_snapshot_before(info().head_snapshot());
  *step.mutable_overlapping_steps() = record_.open_steps();
  SetCaller(intent.request.caller());
  if (intent.restored != nullptr) *step.mutable_restored() = *intent.restored;
  if (intent.turn != nullptr) {
    *step.mutable_turn() = *intent.turn;
  } else if (intent.kind != v1::Step::EXEC) {
    records::StepInput& input = step_inputs_[step.number()];
    input.set_request_type(intent.request.type());
    input.mutable_request()->set_content(intent.request.bytes());  // Finish stores a long one.
  }

  records::Request outcome;
  outcome.add_session_ids(info().id());
  outcome.set_step(step.number());
  intent.request.Record(transaction_, outcome);
  return step;
}

void SessionChange::PutStep(const v1::Step& step, v1::Event::Kind kind) {
  v1::Event event;
  *event.mutable_step() = step;
  event.mutable_step()->clear_record_head();
  if (step.state() != v1::Step::INTERRUPTED) event.set_caller(step.caller());
  event.set_snapshot(step.snapshot());
  AddEvent(kind, "", std::move(event));
}

Status OutcomeOf(const v1::Step& step) {
  if (!step.has_error()) return OkStatus();
  const v1::StepError& error = step.error();
  return Error(static_cast<absl::StatusCode>(error.code()), error.reason(), error.message());
}

std::string Summarise(std::string_view text) { return Printable(text, kMaxSummaryBytes); }

}  // namespace snapvm::server
