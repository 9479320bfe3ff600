#include "server/session_change.h"

#include <algorithm>

#include "proto/times.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

using snapshot::Key;

constexpr int kMaxOverlappingSteps = 1000;
constexpr size_t kMaxSummaryBytes = 300;

}  // namespace

bool SessionChange::IsOpen(uint64_t step) const {
  const auto& open = record_.open_steps();
  return std::find(open.begin(), open.end(), step) != open.end();
}

void SessionChange::SetState(v1::Session::State state) {
  info().set_state(state);
  info().clear_pause_reason();
  info().clear_failure();
}

void SessionChange::SetHead(const v1::Snapshot& snapshot) {
  info().set_head_snapshot(snapshot.id());
  *info().mutable_machine() = snapshot.machine();
  *info().mutable_platform() = snapshot.platform();
}

void SessionChange::AddEvent(v1::Event::Kind kind, std::string_view detail, v1::Event event) {
  record_.set_last_event(record_.last_event() + 1);
  event.set_sequence(record_.last_event());
  event.set_kind(kind);
  event.set_detail(Printable(detail));
  *event.mutable_time() = TimestampNow();
  transaction_.Put(snapshot::kEvents, Key(info().id(), event.sequence()), event);
}

void SessionChange::RecordRequest(const Request& request) {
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
  return context_.catalog.Get(snapshot::kSteps, Key(record_.info().id(), number));
}

Status SessionChange::InterruptSteps(std::string_view cause,
                                     const std::set<std::string>& surviving_commands) {
  const auto open = record_.open_steps();
  for (const uint64_t number : open) {
    ASSIGN_OR_RETURN(v1::Step step, LoadStep(number));
    if (step.kind() == v1::Step::EXEC && surviving_commands.contains(step.command_id())) continue;
    EndStep(step, Error(v1::STEP_INTERRUPTED, Cat("step ", number, " was interrupted: ", cause)));
  }
  return OkStatus();
}

void SessionChange::PutCommand(const records::Command& command) {
  transaction_.Put(snapshot::kCommands, Key(info().id(), command.info().id()), command);
}

void SessionChange::PutSnapshot(const records::Snapshot& snapshot) {
  snapshot::PutSnapshot(transaction_, snapshot);
}

StatusOr<records::Session> SessionChange::Finish() {
  transaction_.Put(snapshot::kSessions, info().id(), record_);
  return record_;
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

  records::Request outcome;
  outcome.add_session_ids(info().id());
  outcome.set_step(step.number());
  intent.request.Record(transaction_, outcome);
  return step;
}

void SessionChange::PutStep(const v1::Step& step, v1::Event::Kind kind) {
  transaction_.Put(snapshot::kSteps, Key(info().id(), step.number()), step);
  v1::Event event;
  *event.mutable_step() = step;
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
