#include "server/machine/command.h"

#include <algorithm>

#include "proto/times.h"
#include "snapshot/roots.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {
namespace {

using vmm::CallerGone;
using vmm::kCancelCheckInterval;

constexpr size_t kMaxPieceBytes = 64 * kKiB;

void CountOutput(const OutputLog& output, v1::Command& info) {
  info.set_output_bytes(output.end());
  info.set_dropped_output_bytes(output.dropped_bytes());
}

bool IsRetry(const v1::Input& piece, const v1::Input& last) {
  return piece.has_claimed_offset() && last.has_claimed_offset() &&
         piece.claimed_offset() == last.claimed_offset() && piece.close() == last.close() &&
         piece.caller() == last.caller() && piece.data() == last.data();
}

}  // namespace

StatusOr<records::Command> Command::Mark::Record(snapshot::Volumes& volumes) const {
  records::Command whole = record;
  CountOutput(output, *whole.mutable_info());
  ASSIGN_OR_RETURN(*whole.mutable_output(), output.Record(volumes));
  ASSIGN_OR_RETURN(*whole.mutable_input(), input.Record(volumes));
  return whole;
}

Command::Reader::Reader(std::shared_ptr<Command> command, uint64_t offset)
    : command_(std::move(command)), offset_(offset) {
  const std::lock_guard lock(command_->mutex_);
  place_ = command_->places_.insert(command_->places_.end(), offset);
}

Command::Reader::~Reader() {
  const std::lock_guard lock(command_->mutex_);
  command_->places_.erase(place_);
  command_->changed_.notify_all();
}

Status Command::Reader::Read(const std::function<Status(const v1::CommandUpdate&)>& sink, bool wait,
                             const vmm::Cancelled& cancelled) {
  Command& command = *command_;
  while (!cancelled()) {
    std::unique_lock lock(command.mutex_);
    *place_ = offset_;
    command.changed_.notify_all();
    command.changed_.wait_for(lock, kCancelCheckInterval, [&] {
      return !wait || offset_ < command.output_.end() || !command.RunningLocked() ||
             !command.failure_.ok() || !command.disk_obstacle_.ok();
    });
    if (offset_ >= command.output_.end()) {
      if (!wait || !command.RunningLocked()) return OkStatus();
      RETURN_IF_ERROR(command.failure_);
      RETURN_IF_ERROR(command.disk_obstacle_);
      continue;
    }
    OutputLog::Found found = command.output_.Find(offset_);
    lock.unlock();

    if (found.stored) {
      ASSIGN_OR_RETURN(OutputLog::Segment segment,
                       OutputLog::Segment::Load(command.context_.volumes, *found.stored));
      found.pieces = std::move(segment.pieces);
    }
    for (const OutputLog::Piece& piece : found.pieces) RETURN_IF_ERROR(Pass(*piece, sink));
  }
  return CallerGone();
}

Status Command::Reader::Pass(const v1::Output& piece,
                             const std::function<Status(const v1::CommandUpdate&)>& sink) {
  const uint64_t end = piece.offset() + piece.data().size();
  if (end <= offset_) return OkStatus();
  v1::CommandUpdate update;
  if (piece.offset() > offset_) {
    update.mutable_gap()->set_offset(offset_);
    update.mutable_gap()->set_size_bytes(piece.offset() - offset_);
    RETURN_IF_ERROR(sink(update));
    offset_ = piece.offset();
  }
  v1::Output& output = *update.mutable_output() = piece;
  output.mutable_data()->erase(0, offset_ - piece.offset());
  output.set_offset(offset_);
  offset_ = end;
  return sink(update);
}

Command::Command(Context& context, records::Command record, bool started)
    : context_(context),
      id_(record.info().id()),
      record_(std::move(record)),
      output_(context.output_cap_bytes, record_.output()),
      input_(context.output_cap_bytes, record_.input()),
      started_(started) {
  record_.clear_output();
  record_.clear_input();
}

v1::Command Command::Describe() const {
  const std::lock_guard lock(mutex_);
  v1::Command info = record_.info();
  CountOutput(output_, info);
  return info;
}

Command::Mark Command::TakeMark() const {
  const std::lock_guard lock(mutex_);
  return {record_, output_, input_};
}

bool Command::running() const {
  const std::lock_guard lock(mutex_);
  return RunningLocked();
}

bool Command::has_readers() const {
  const std::lock_guard lock(mutex_);
  return !places_.empty();
}

Status Command::obstacle() const {
  const std::lock_guard lock(mutex_);
  return failure_.ok() ? unstored_ : failure_;
}

Status Command::AwaitStart(const vmm::Cancelled& cancelled) const {
  std::unique_lock lock(mutex_);
  const auto settled = [this] { return started_ || !RunningLocked() || !failure_.ok(); };
  while (!changed_.wait_for(lock, kCancelCheckInterval, settled)) {
    if (cancelled()) return CallerGone();
  }
  return started_ || !RunningLocked() ? OkStatus() : failure_;
}

void Command::SetStarted(int pid) {
  const std::lock_guard lock(mutex_);
  record_.mutable_info()->set_pid(pid);
  started_ = true;
  changed_.notify_all();
}

uint64_t Command::ElapsedMicrosLocked() const {
  const Duration elapsed = Between(record_.info().start_time(), TimestampNow());
  return std::max<int64_t>(0, elapsed / std::chrono::microseconds(1));
}

// If the store cannot take the segment, it counts as dropped: the command should not stall for the
// sake of its record.
template <typename Log>
void Command::RetireOldest(Log& log, std::unique_lock<std::mutex>& lock) {
  std::optional<records::Command::Segment> stored;
  if (log.UnderCap()) {
    const typename Log::Segment oldest = *log.NextToRetire();
    lock.unlock();
    const storage::Guard guard = context_.volumes.store().TakeGuard();
    if (auto result = oldest.Store(context_.volumes); result.ok()) stored = *std::move(result);
    lock.lock();
    if (stored) pins_.push_back(context_.volumes.pins().Add(snapshot::RootsOf(stored->content())));
  }
  // One thread at a time adds to a log, but SetEnded may have replaced it meanwhile.
  if (RunningLocked()) log.Retire(std::move(stored));
}

Status Command::Append(v1::Output piece) {
  std::unique_lock lock(mutex_);
  if (piece.offset() != output_.end() || piece.data().empty() ||
      piece.data().size() > kMaxPieceBytes ||
      (piece.stream() != v1::Output::STDOUT && piece.stream() != v1::Output::STDERR)) {
    return Error(v1::GUEST_ERROR, "the guest's agent sent malformed output");
  }
  if (const OutputLog::Segment* oldest = output_.NextToRetire()) {
    changed_.wait(lock, [&] {
      return !failure_.ok() || std::all_of(places_.begin(), places_.end(),
                                           [&](uint64_t place) { return place >= oldest->end(); });
    });
    RETURN_IF_ERROR(failure_);
    RetireOldest(output_, lock);
  }
  piece.set_elapsed_micros(ElapsedMicrosLocked());
  output_.Append(std::move(piece));
  changed_.notify_all();
  return OkStatus();
}

void Command::AddInput(v1::Input piece) {
  const std::lock_guard turn(adding_input_);
  std::unique_lock lock(mutex_);
  if (const InputLog::Piece last = input_.last(); last != nullptr && IsRetry(piece, *last)) return;
  if (input_.NextToRetire() != nullptr) RetireOldest(input_, lock);
  if (!RunningLocked()) return;
  piece.set_offset(input_.end());
  piece.set_elapsed_micros(ElapsedMicrosLocked());
  piece.set_output_offset(output_.end());
  if (piece.close()) record_.set_input_closed(true);
  input_.Append(std::move(piece));
  record_.set_input_bytes(input_.end());
}

void Command::SetEnded(const records::Command& record) {
  const std::lock_guard lock(mutex_);
  *record_.mutable_info() = record.info();
  record_.set_input_bytes(record.input_bytes());
  record_.set_input_closed(record.input_closed());
  // This frees what was in memory.
  output_ = OutputLog(context_.output_cap_bytes, record.output());
  input_ = InputLog(context_.output_cap_bytes, record.input());
  changed_.notify_all();
}

void Command::SetUnstored(const Status& cause) {
  const std::lock_guard lock(mutex_);
  unstored_ = cause;
}

void Command::SetDiskObstacle(const Status& obstacle) {
  const std::lock_guard lock(mutex_);
  disk_obstacle_ = obstacle;
  changed_.notify_all();
}

void Command::SetFailure(const Status& failure) {
  const std::lock_guard lock(mutex_);
  failure_ = failure;
  changed_.notify_all();
}

v1::Exit LostExit(std::string_view cause) {
  v1::Exit exit;
  exit.set_status(125);
  exit.set_cause(v1::Exit::LOST);
  exit.set_detail(Printable(cause));
  return exit;
}

void SetExit(v1::Command& command, const v1::Exit& exit) {
  command.set_state(v1::Command::ENDED);
  *command.mutable_end_time() = TimestampNow();
  *command.mutable_exit() = exit;
}

}  // namespace snapvm::server
