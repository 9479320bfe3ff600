#include "server/machine/command.h"

#include <algorithm>

#include "proto/errors.h"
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

StatusOr<records::Command> Command::State::Record(snapshot::Volumes& volumes) const {
  records::Command whole = record;
  CountOutput(output, *whole.mutable_info());
  ASSIGN_OR_RETURN(*whole.mutable_output(), output.Record(volumes));
  ASSIGN_OR_RETURN(*whole.mutable_input(), input.Record(volumes));
  return whole;
}

Command::Reader::Reader(std::shared_ptr<Command> command, uint64_t offset)
    : command_(std::move(command)), offset_(offset) {
  const MutexLock lock(command_->mutex_);
  place_ = command_->places_.insert(command_->places_.end(), offset);
}

Command::Reader::~Reader() {
  const MutexLock lock(command_->mutex_);
  command_->places_.erase(place_);
  command_->changed_.notify_all();
}

Status Command::Reader::Read(const std::function<Status(const v1::CommandUpdate&)>& sink, bool wait,
                             const vmm::Cancelled& cancelled) {
  Command& command = *command_;
  while (!cancelled()) {
    MutexLock lock(command.mutex_);
    *place_ = offset_;
    command.changed_.notify_all();
    command.changed_.wait_for(
        lock, kCancelCheckInterval, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(command.mutex_) {
          return !wait || offset_ < command.output_.end() || !command.RunningLocked() ||
                 !command.failure_.ok() || !command.disk_stall_.ok();
        });
    if (offset_ >= command.output_.end()) {
      if (!wait || !command.RunningLocked()) return OkStatus();
      RETURN_IF_ERROR(command.failure_);
      RETURN_IF_ERROR(command.disk_stall_);
      continue;
    }
    OutputLog::Found found = command.output_.Find(offset_);
    lock.unlock();

    if (found.stored) {
      ASSIGN_OR_RETURN(OutputLog::Segment segment,
                       OutputLog::Segment::Load(command.volumes_, *found.stored));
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

Command::Command(snapshot::Volumes& volumes, uint64_t output_cap_bytes, records::Command record,
                 bool started)
    : volumes_(volumes),
      output_cap_bytes_(output_cap_bytes),
      id_(record.info().id()),
      record_(std::move(record)),
      output_(output_cap_bytes, record_.output()),
      input_(output_cap_bytes, record_.input()),
      started_(started) {
  record_.clear_output();
  record_.clear_input();
}

v1::Command Command::Describe() const {
  const MutexLock lock(mutex_);
  v1::Command info = record_.info();
  CountOutput(output_, info);
  return info;
}

Command::State Command::GetState() const {
  const MutexLock lock(mutex_);
  return {record_, output_, input_};
}

bool Command::running() const {
  const MutexLock lock(mutex_);
  return RunningLocked();
}

bool Command::has_readers() const {
  const MutexLock lock(mutex_);
  return !places_.empty();
}

Status Command::stall() const {
  const MutexLock lock(mutex_);
  return failure_.ok() ? unstored_ : failure_;
}

Status Command::AwaitStart(const vmm::Cancelled& cancelled) const {
  MutexLock lock(mutex_);
  const auto settled = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return started_ || !RunningLocked() || !failure_.ok();
  };
  while (!changed_.wait_for(lock, kCancelCheckInterval, settled)) {
    if (cancelled()) return CallerGone();
  }
  return started_ || !RunningLocked() ? OkStatus() : failure_;
}

void Command::SetStarted(int pid) {
  const MutexLock lock(mutex_);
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
void Command::RetireOldest(Log Command::*member) {
  MutexLock lock(mutex_);
  Log& log = this->*member;
  if (log.NextToRetire() == nullptr) return;
  std::optional<records::Command::Segment> stored;
  if (log.UnderCap()) {
    const typename Log::Segment oldest = *log.NextToRetire();
    lock.unlock();
    const storage::Guard guard = volumes_.store().TakeGuard();
    if (auto result = oldest.Store(volumes_); result.ok()) stored = *std::move(result);
    lock.lock();
    if (stored) pins_.push_back(volumes_.pins().Add(snapshot::RootsOf(stored->content())));
  }
  // One thread at a time adds to a log, but SetEnded may have replaced it meanwhile.
  if (RunningLocked()) log.Retire(std::move(stored));
}

Status Command::Append(v1::Output piece) {
  MutexLock lock(mutex_);
  if (piece.offset() != output_.end() || piece.data().empty() ||
      piece.data().size() > kMaxPieceBytes ||
      (piece.stream() != v1::Output::STDOUT && piece.stream() != v1::Output::STDERR)) {
    return Error(v1::GUEST_ERROR, "the guest's agent sent malformed output");
  }
  if (const OutputLog::Segment* oldest = output_.NextToRetire()) {
    changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !failure_.ok() || std::all_of(places_.begin(), places_.end(),
                                           [&](uint64_t place) { return place >= oldest->end(); });
    });
    RETURN_IF_ERROR(failure_);
    lock.unlock();
    RetireOldest(&Command::output_);
    lock.lock();
  }
  piece.set_elapsed_micros(ElapsedMicrosLocked());
  output_.Append(std::move(piece));
  changed_.notify_all();
  return OkStatus();
}

void Command::AddInput(v1::Input piece) {
  const MutexLock in_order(adding_input_);
  MutexLock lock(mutex_);
  if (const InputLog::Piece last = input_.last(); last != nullptr && IsRetry(piece, *last)) return;
  lock.unlock();
  RetireOldest(&Command::input_);
  lock.lock();
  if (!RunningLocked()) return;
  piece.set_offset(input_.end());
  piece.set_elapsed_micros(ElapsedMicrosLocked());
  piece.set_output_offset(output_.end());
  if (piece.close()) record_.set_input_closed(true);
  input_.Append(std::move(piece));
  record_.set_input_bytes(input_.end());
}

void Command::SetEnded(const records::Command& record) {
  const MutexLock lock(mutex_);
  *record_.mutable_info() = record.info();
  record_.set_input_bytes(record.input_bytes());
  record_.set_input_closed(record.input_closed());
  // This frees what was in memory.
  output_ = OutputLog(output_cap_bytes_, record.output());
  input_ = InputLog(output_cap_bytes_, record.input());
  changed_.notify_all();
}

void Command::SetUnstored(const Status& cause) {
  const MutexLock lock(mutex_);
  unstored_ = cause;
}

void Command::SetDiskStall(const Status& stall) {
  const MutexLock lock(mutex_);
  disk_stall_ = stall;
  changed_.notify_all();
}

void Command::SetFailure(const Status& failure) {
  const MutexLock lock(mutex_);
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
