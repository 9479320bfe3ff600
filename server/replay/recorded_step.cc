#include "server/replay/recorded_step.h"

#include <algorithm>
#include <type_traits>

#include "server/core/validation.h"
#include "server/machine/command_requests.h"
#include "server/machine/file_steps.h"
#include "server/machine/output_log.h"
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
  if (step.kind() == v1::Step::REWIND || step.kind() == v1::Step::COLD_BOOT ||
      step.kind() == v1::Step::GROW_DISK) {
    return Obstacle{StepReplay::NOTHING_TO_RUN, "it replaced the machine, and ran nothing in it"};
  }
  if (step.has_turn()) {
    const v1::Turn& turn = step.turn();
    return Obstacle{StepReplay::NOTHING_TO_RUN,
                    turn.has_command_step()
                        ? Cat("it is a part of the command of step ", turn.command_step())
                        : "the guest began it by itself"};
  }
  if (step.kind() == v1::Step::RESTORE_FILES) {
    return Obstacle{StepReplay::NOTHING_TO_RUN, "it put back a snapshot's files, and ran nothing"};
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
    ASSIGN_OR_RETURN(const v1::Step other, session.record().GetStep(number));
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
    ASSIGN_OR_RETURN(const v1::Step earlier, session.record().GetStep(number));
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

StatusOr<uint64_t> OutputBefore(Database& db, const Command::State& command, Duration time) {
  OutputLog::Cursor cursor(db.volumes(), command.output);
  while (true) {
    ASSIGN_OR_RETURN(const OutputLog::Piece piece, cursor.Next());
    if (piece == nullptr) return command.output.end();
    if (TimeOf(command.record.info(), piece->elapsed_micros()) >= time) return piece->offset();
  }
}

// The step only started the command. If that ended before anything else was done to the machine,
// all of it can be compared, with the snapshot that came next.
Status FollowDetached(Database& db, const Session& session, const Command::State& command,
                      RecordedStep& recorded_step) {
  const v1::Session now = session.Describe();
  Duration next_start = Duration::max();
  recorded_step.snapshot = now.head_snapshot();
  for (uint64_t number = recorded_step.step.number() + 1; number <= now.last_step(); ++number) {
    ASSIGN_OR_RETURN(const v1::Step next, session.record().GetStep(number));
    if (!TouchesMachine(next)) continue;
    next_start = TimeOf(next.start_time());
    recorded_step.snapshot = next.snapshot_before();
    break;
  }
  const v1::Command& info = command.record.info();
  recorded_step.end = TimeOf(info.end_time());
  if (info.has_exit() && info.exit().cause() != v1::Exit::LOST && recorded_step.end < next_start) {
    ASSIGN_OR_RETURN(const std::optional<records::Snapshot> after,
                     db.catalog().Find(snapshot::kSnapshots, recorded_step.snapshot));
    if (!after || TimeOf(after->info().create_time()) >= recorded_step.end) return OkStatus();
  }
  recorded_step.snapshot.clear();
  recorded_step.end = std::min(next_start, TimeOf(info.start_time()) + kMaxWindow);
  ASSIGN_OR_RETURN(const uint64_t printed, OutputBefore(db, command, recorded_step.end));
  recorded_step.output_limit = printed;
  return OkStatus();
}

StatusOr<std::optional<Obstacle>> ReadCommand(Database& db, const Session& session,
                                              RecordedStep& recorded_step) {
  ASSIGN_OR_RETURN(recorded_step.command, RecordedCommand(db, session, recorded_step.step));
  if (!recorded_step.command) return Unrecorded();
  const Command::State& command = *recorded_step.command;
  if (command.input.dropped_bytes() > 0) return Dropped(command.input.dropped_bytes());
  ASSIGN_OR_RETURN(recorded_step.spec, SpecOf(db, command.record));
  RETURN_IF_ERROR(CheckCommand(recorded_step.spec));
  if (!recorded_step.step.has_exit_status() && !recorded_step.step.has_error()) {
    RETURN_IF_ERROR(FollowDetached(db, session, command, recorded_step));
  }
  return std::nullopt;
}

template <typename Message>
StatusOr<std::optional<Obstacle>> ReadRequest(Database& db, const Session& session,
                                              RecordedStep& recorded_step) {
  ASSIGN_OR_RETURN(const std::optional<records::StepInput> input,
                   db.catalog().Find(snapshot::kStepInputs,
                                     snapshot::Key(session.id(), recorded_step.step.number())));
  if (!input || input->request_type() != Message::descriptor()->full_name()) return Unrecorded();
  if (input->dropped_bytes() > 0) return Dropped(input->dropped_bytes());
  RETURN_IF_ERROR(CheckSize("a request on record", SizeOf(input->request()), 4 * kMiB));
  Message message;
  RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), input->request(), message));
  if constexpr (std::is_same_v<Message, v1::SignalCommandRequest>) {
    v1::Input signal;
    signal.set_signal(message.signal());
    recorded_step.request = RequestFor(message.command_id(), signal);
  } else {
    ASSIGN_OR_RETURN(const FileStep step, PlanFileStep(message));
    recorded_step.request = step.request;
  }
  if (recorded_step.request.has_write() || recorded_step.request.has_copy_in())
    recorded_step.payload = input->payload();
  return std::nullopt;
}

StatusOr<std::optional<Obstacle>> ReadWork(Database& db, const Session& session,
                                           RecordedStep& recorded_step) {
  switch (recorded_step.step.kind()) {
    case v1::Step::EXEC:
      return ReadCommand(db, session, recorded_step);
    case v1::Step::SIGNAL:
      return ReadRequest<v1::SignalCommandRequest>(db, session, recorded_step);
    case v1::Step::WRITE_FILE:
      return ReadRequest<v1::WriteFileRequest::Start>(db, session, recorded_step);
    case v1::Step::COPY_IN:
      return ReadRequest<v1::CopyInRequest::Start>(db, session, recorded_step);
    case v1::Step::MAKE_DIRECTORY:
      return ReadRequest<v1::MakeDirectoryRequest>(db, session, recorded_step);
    case v1::Step::MOVE_FILE:
      return ReadRequest<v1::MoveFileRequest>(db, session, recorded_step);
    case v1::Step::REMOVE_FILE:
      return ReadRequest<v1::RemoveFileRequest>(db, session, recorded_step);
    default:
      return Obstacle{StepReplay::NOTHING_TO_RUN, "this daemon cannot run a step of its kind"};
  }
}

}  // namespace

StatusOr<RecordedStep> ReadRecordedStep(Database& db, const Session& session, uint64_t number) {
  RecordedStep recorded_step;
  ASSIGN_OR_RETURN(recorded_step.step, session.record().GetStep(number));
  recorded_step.end = TimeOf(recorded_step.step.end_time());
  recorded_step.snapshot = recorded_step.step.snapshot();
  recorded_step.obstacle = CheckState(recorded_step.step);
  if (recorded_step.obstacle) return recorded_step;
  ASSIGN_OR_RETURN(recorded_step.obstacle, CheckOverlaps(session, recorded_step.step));
  if (recorded_step.obstacle) return recorded_step;
  ASSIGN_OR_RETURN(recorded_step.no_start, CheckStart(session, recorded_step.step));
  ASSIGN_OR_RETURN(recorded_step.obstacle, ReadWork(db, session, recorded_step));
  return recorded_step;
}

bool TouchesMachine(const v1::Step& step) {
  return step.kind() != v1::Step::UPDATE && step.kind() != v1::Step::SET_POLICY && !step.has_turn();
}

}  // namespace snapvm::server
