#include "server/replay/recorded_step.h"

#include <algorithm>
#include <type_traits>

#include "server/machine/command_input.h"
#include "server/machine/file_steps.h"
#include "server/records/payload.h"
#include "server/replay/recording.h"

namespace snapvm::server {
namespace {

using v1::StepReplay;

// Of a detached command that never had the machine to itself until its end.
constexpr std::chrono::seconds kMaxWindow(10);

// Step.overlapping_steps stops here.
constexpr int kMaxListedOverlaps = 1000;

// Whether the guest gave this error, so that a copy can give it again.
bool IsGuestsAnswer(const v1::StepError& error) {
  switch (error.reason()) {
    case v1::FILE_NOT_FOUND:
    case v1::FILE_PERMISSION_DENIED:
    case v1::FILE_IS_DIRECTORY:
    case v1::FILE_NOT_DIRECTORY:
    case v1::FILE_EXISTS:
    case v1::FILE_NOT_EMPTY:
    case v1::FILE_NO_SPACE:
    case v1::USER_NOT_FOUND:
    case v1::SHELL_BUSY:
      return true;
    default:
      return false;
  }
}

std::optional<Obstacle> CheckState(const v1::Step& step) {
  if (step.kind() == v1::Step::REWIND || step.kind() == v1::Step::COLD_BOOT) {
    return Obstacle{StepReplay::NOTHING_TO_RUN, "it replaced the machine, and ran nothing in it"};
  }
  if (!TouchesMachine(step))
    return Obstacle{StepReplay::NOTHING_TO_RUN, "it ran nothing in the guest"};
  if (step.state() == v1::Step::RUNNING)
    return Obstacle{StepReplay::UNFINISHED, "it has not ended"};
  if (step.state() != v1::Step::DONE && !IsGuestsAnswer(step.error())) {
    return Obstacle{StepReplay::UNFINISHED, Cat("it did not finish: ", step.error().message())};
  }
  return std::nullopt;
}

// A signal to the step's own command is a part of that command's input.
StatusOr<std::optional<Obstacle>> CheckOverlaps(const Session& session, const v1::Step& step) {
  if (step.overlapping_steps_size() >= kMaxListedOverlaps) {
    return Obstacle{StepReplay::OVERLAPPED,
                    Cat("it overlapped ", kMaxListedOverlaps, " steps or more")};
  }
  for (const uint64_t number : step.overlapping_steps()) {
    ASSIGN_OR_RETURN(const v1::Step other, session.GetStep(number));
    const bool same_command = !step.command_id().empty() && other.command_id() == step.command_id();
    if (!TouchesMachine(other) || (same_command && step.kind() == v1::Step::EXEC)) continue;
    return Obstacle{
        StepReplay::OVERLAPPED,
        Cat("it overlapped step ", number, same_command ? ", whose command it signalled" : "")};
  }
  return std::nullopt;
}

// A session that takes snapshots only on request has steps that its latest snapshot lacks.
StatusOr<std::optional<Obstacle>> CheckStart(const Session& session, const v1::Step& step) {
  for (uint64_t number = step.number(); number-- > 1;) {
    ASSIGN_OR_RETURN(const v1::Step earlier, session.GetStep(number));
    if (earlier.snapshot_before() != step.snapshot_before() || !earlier.snapshot().empty()) break;
    if (!TouchesMachine(earlier) || earlier.state() == v1::Step::INTERRUPTED) continue;
    return Obstacle{StepReplay::NO_SNAPSHOT, Cat("no snapshot was taken between step ", number,
                                                 " and this one; try --chain")};
  }
  return std::nullopt;
}

Obstacle Dropped(uint64_t bytes) {
  return {StepReplay::INPUT_NOT_ON_RECORD,
          Cat(FormatSize(bytes), " of its input is not on record; see snapvmd's --output-cap")};
}

Obstacle Unrecorded() { return {StepReplay::INPUT_NOT_ON_RECORD, "its request is not on record"}; }

StatusOr<uint64_t> OutputBefore(Context& context, const Command::Mark& command, Duration time) {
  OutputLog::Cursor cursor(context.volumes, command.output);
  while (true) {
    ASSIGN_OR_RETURN(const OutputLog::Piece piece, cursor.Next());
    if (piece == nullptr) return command.output.end();
    if (TimeOf(command.record.info(), piece->elapsed_micros()) >= time) return piece->offset();
  }
}

// The step only started the command. If that ended before anything else was done to the machine,
// all of it can be compared, with the snapshot that came next.
Status FollowDetached(const Session& session, const Command::Mark& command, Script& script) {
  const v1::Session now = session.Describe();
  Duration next_start = Duration::max();
  script.snapshot = now.head_snapshot();
  for (uint64_t number = script.step.number() + 1; number <= now.last_step(); ++number) {
    ASSIGN_OR_RETURN(const v1::Step next, session.GetStep(number));
    if (!TouchesMachine(next)) continue;
    next_start = TimeOf(next.start_time());
    script.snapshot = next.snapshot_before();
    break;
  }
  const v1::Command& info = command.record.info();
  script.end = TimeOf(info.end_time());
  if (info.has_exit() && info.exit().cause() != v1::Exit::LOST && script.end < next_start) {
    ASSIGN_OR_RETURN(const std::optional<records::Snapshot> after,
                     session.context().catalog.Find(snapshot::kSnapshots, script.snapshot));
    if (!after || TimeOf(after->info().create_time()) >= script.end) return OkStatus();
  }
  script.snapshot.clear();
  script.end = std::min(next_start, TimeOf(info.start_time()) + kMaxWindow);
  ASSIGN_OR_RETURN(const uint64_t printed, OutputBefore(session.context(), command, script.end));
  script.output_limit = printed;
  return OkStatus();
}

StatusOr<std::optional<Obstacle>> ReadCommand(const Session& session, Script& script) {
  ASSIGN_OR_RETURN(script.command, RecordedCommand(session, script.step));
  if (!script.command) return Unrecorded();
  const Command::Mark& command = *script.command;
  if (command.input.dropped_bytes() > 0) return Dropped(command.input.dropped_bytes());
  ASSIGN_OR_RETURN(script.spec, SpecOf(session.context(), command.record));
  RETURN_IF_ERROR(CheckCommand(script.spec));
  if (!script.step.has_exit_status() && !script.step.has_error()) {
    RETURN_IF_ERROR(FollowDetached(session, command, script));
  }
  return std::nullopt;
}

template <typename Message>
StatusOr<std::optional<Obstacle>> ReadRequest(const Session& session, Script& script) {
  Context& context = session.context();
  ASSIGN_OR_RETURN(const std::optional<records::StepInput> input,
                   context.catalog.Find(snapshot::kStepInputs,
                                        snapshot::Key(session.id(), script.step.number())));
  if (!input || input->request_type() != Message::descriptor()->full_name()) return Unrecorded();
  if (input->dropped_bytes() > 0) return Dropped(input->dropped_bytes());
  RETURN_IF_ERROR(CheckSize("a request on record", SizeOf(input->request()), 4 * kMiB));
  Message message;
  RETURN_IF_ERROR(snapshot::ReadBlob(context.volumes, input->request(), message));
  if constexpr (std::is_same_v<Message, v1::SignalCommandRequest>) {
    v1::Input signal;
    signal.set_signal(message.signal());
    script.request = RequestFor(message.command_id(), signal);
  } else {
    ASSIGN_OR_RETURN(const FileStep step, PlanFileStep(message));
    script.request = step.request;
  }
  if (script.request.has_write() || script.request.has_copy_in()) script.payload = input->payload();
  return std::nullopt;
}

StatusOr<std::optional<Obstacle>> ReadWork(const Session& session, Script& script) {
  switch (script.step.kind()) {
    case v1::Step::EXEC:
      return ReadCommand(session, script);
    case v1::Step::SIGNAL:
      return ReadRequest<v1::SignalCommandRequest>(session, script);
    case v1::Step::WRITE_FILE:
      return ReadRequest<v1::WriteFileRequest::Start>(session, script);
    case v1::Step::COPY_IN:
      return ReadRequest<v1::CopyInRequest::Start>(session, script);
    case v1::Step::MAKE_DIRECTORY:
      return ReadRequest<v1::MakeDirectoryRequest>(session, script);
    case v1::Step::MOVE_FILE:
      return ReadRequest<v1::MoveFileRequest>(session, script);
    case v1::Step::REMOVE_FILE:
      return ReadRequest<v1::RemoveFileRequest>(session, script);
    default:
      return Obstacle{StepReplay::NOTHING_TO_RUN, "this daemon cannot run a step of its kind"};
  }
}

}  // namespace

StatusOr<Script> ReadScript(const Session& session, uint64_t number) {
  Script script;
  ASSIGN_OR_RETURN(script.step, session.GetStep(number));
  script.end = TimeOf(script.step.end_time());
  script.snapshot = script.step.snapshot();
  script.obstacle = CheckState(script.step);
  if (script.obstacle) return script;
  ASSIGN_OR_RETURN(script.obstacle, CheckOverlaps(session, script.step));
  if (script.obstacle) return script;
  ASSIGN_OR_RETURN(script.no_start, CheckStart(session, script.step));
  ASSIGN_OR_RETURN(script.obstacle, ReadWork(session, script));
  return script;
}

bool TouchesMachine(const v1::Step& step) {
  return step.kind() != v1::Step::UPDATE && step.kind() != v1::Step::SET_POLICY;
}

}  // namespace snapvm::server
