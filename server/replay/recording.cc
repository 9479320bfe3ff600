#include "server/replay/recording.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <type_traits>

#include "proto/times.h"
#include "server/core/validation.h"
#include "server/machine/guest.h"
#include "server/machine/output_log.h"
#include "server/records/payload.h"

namespace snapvm::server {
namespace {

constexpr int64_t kMaxSeconds = int64_t{200} * 365 * 86400;

// Each holds a segment or two. A session cannot run this many commands at once.
constexpr size_t kMaxInterleavedSteps = 1024;

v1::RecordingPart PartAt(Duration time) {
  v1::RecordingPart part;
  const google::protobuf::Duration since_epoch = ToProto(time);
  part.mutable_time()->set_seconds(since_epoch.seconds());
  part.mutable_time()->set_nanos(since_epoch.nanos());
  return part;
}

// A command's input or output as parts, without what the request leaves out.
template <typename Message>
class Track {
 public:
  Track(snapshot::Volumes& volumes, const v1::Command& command, const PieceLog<Message>& log,
        const v1::ReadRecordingRequest& request)
      : command_(command), cursor_(volumes, log) {
    const uint64_t head = request.head_bytes();
    const uint64_t tail = request.tail_bytes();
    if ((head > 0 || tail > 0) && head < log.end() && tail < log.end() - head) {
      cut_begin_ = head;
      cut_end_ = log.end() - tail;
    }
  }

  // The next part, which stays until Pop. Null at the end.
  StatusOr<const v1::RecordingPart*> Peek() {
    while (parts_.empty()) {
      ASSIGN_OR_RETURN(const auto piece, cursor_.Next(offset_ >= cut_begin_ ? cut_end_ : 0));
      if (piece == nullptr) {
        AddGapUpTo(cut_end_);
        break;
      }
      time_ = TimeOf(command_, piece->elapsed_micros());
      const uint64_t begin = piece->offset();
      const uint64_t end = begin + piece->data().size();
      if (begin < cut_begin_) Add(*piece, begin, std::min(end, cut_begin_));
      if (end > cut_end_ || begin >= cut_end_) Add(*piece, std::max(begin, cut_end_), end);
    }
    return parts_.empty() ? nullptr : &parts_.front();
  }

  v1::RecordingPart Pop() {
    v1::RecordingPart part = std::move(parts_.front());
    parts_.pop_front();
    return part;
  }

 private:
  static constexpr bool kInput = std::is_same_v<Message, v1::Input>;

  void Add(Message piece, uint64_t begin, uint64_t end) {
    AddGapUpTo(begin);
    piece.set_data(piece.data().substr(begin - piece.offset(), end - begin));
    piece.set_offset(begin);
    offset_ = end;
    v1::RecordingPart& part = parts_.emplace_back(PartAt(time_));
    if constexpr (kInput) {
      *part.mutable_input() = std::move(piece);
    } else {
      *part.mutable_output() = std::move(piece);
    }
  }

  void AddGapUpTo(uint64_t end) {
    while (offset_ < end) {
      const bool cut = offset_ >= cut_begin_ && offset_ < cut_end_;
      const uint64_t stop = std::min(end, cut ? cut_end_ : offset_ < cut_begin_ ? cut_begin_ : end);
      v1::RecordingPart::Gap& gap = *parts_.emplace_back(PartAt(time_)).mutable_gap();
      gap.set_input(kInput);
      gap.set_offset(offset_);
      gap.set_size_bytes(stop - offset_);
      gap.set_by_request(cut);
      offset_ = stop;
    }
  }

  const v1::Command command_;
  typename PieceLog<Message>::Cursor cursor_;
  uint64_t cut_begin_ = 0;
  uint64_t cut_end_ = 0;
  uint64_t offset_ = 0;
  Duration time_{};
  std::deque<v1::RecordingPart> parts_;
};

// The parts of one step.
class StepReader {
 public:
  static StatusOr<std::unique_ptr<StepReader>> Open(Database& db, const Session& session,
                                                    const v1::Step& step,
                                                    const v1::ReadRecordingRequest& request) {
    auto reader = std::make_unique<StepReader>();
    reader->part_ = PartAt(TimeOf(step.start_time()));
    reader->part_.set_step(step.number());
    reader->end_time_ = TimeOf(step.end_time());
    v1::RecordingPart::Begun& begun = *reader->part_.mutable_begun();
    *begun.mutable_step() = step;

    ASSIGN_OR_RETURN(const std::optional<Command::State> state, RecordedCommand(db, session, step));
    if (state) {
      const v1::Command& command = *begun.mutable_command() = state->record.info();
      begun.mutable_command()->set_output_bytes(state->output.end());
      begun.mutable_command()->set_dropped_output_bytes(state->output.dropped_bytes());
      ASSIGN_OR_RETURN(*begun.mutable_spec(), SpecOf(db, state->record));
      begun.set_input_bytes(state->input.end());
      begun.set_dropped_input_bytes(state->input.dropped_bytes());
      reader->end_time_ = std::max(reader->end_time_, TimeOf(command.end_time()));
      reader->output_.emplace(db.volumes(), command, state->output, request);
      if (request.with_input()) {
        reader->input_.emplace(db.volumes(), command, state->input, request);
      }
      return reader;
    }
    ASSIGN_OR_RETURN(
        const std::optional<records::StepInput> input,
        db.catalog().Find(snapshot::kStepInputs, snapshot::Key(session.id(), step.number())));
    if (input) {
      begun.set_input_bytes(SizeOf(input->payload()) + input->dropped_bytes());
      begun.set_dropped_input_bytes(input->dropped_bytes());
    }
    return reader;
  }

  const v1::RecordingPart& part() const { return part_; }

  // Goes on to the next part. Its time is never earlier, even if the host's clock was set back.
  Status Advance() {
    const v1::RecordingPart before = PartAt(TimeOf(part_.time()));
    const uint64_t step = part_.step();
    ASSIGN_OR_RETURN(const v1::RecordingPart* output, Peek(output_));
    ASSIGN_OR_RETURN(const v1::RecordingPart* input, Peek(input_));
    if (input != nullptr &&
        (output == nullptr || TimeOf(input->time()) <= TimeOf(output->time()))) {
      part_ = input_->Pop();
    } else if (output != nullptr) {
      part_ = output_->Pop();
    } else {
      part_ = PartAt(end_time_);
      part_.mutable_ended();
    }
    part_.set_step(step);
    if (TimeOf(part_.time()) < TimeOf(before.time())) *part_.mutable_time() = before.time();
    return OkStatus();
  }

 private:
  template <typename Message>
  static StatusOr<const v1::RecordingPart*> Peek(std::optional<Track<Message>>& track) {
    if (track) return track->Peek();
    return nullptr;
  }

  v1::RecordingPart part_;
  Duration end_time_{};
  std::optional<Track<v1::Output>> output_;
  std::optional<Track<v1::Input>> input_;
};

}  // namespace

StatusOr<StepRange> ResolveRange(const Session& session, uint64_t from,
                                 std::optional<uint64_t> to) {
  if (to && *to < from) {
    return Error(v1::INVALID_REQUEST,
                 Cat("the last step, ", *to, ", comes before the first, ", from));
  }
  RETURN_IF_ERROR(session.record().GetStep(from).status());
  return StepRange{from, std::min(to.value_or(UINT64_MAX), session.Describe().last_step())};
}

StatusOr<std::optional<Command::State>> RecordedCommand(Database& db, const Session& session,
                                                        const std::string& command_id) {
  // In this order, so that a command that ends meanwhile is not missed by both.
  const std::shared_ptr<Guest> guest = session.guest();
  if (const auto live = guest != nullptr ? guest->commands().Find(command_id) : nullptr) {
    return live->GetState();
  }
  ASSIGN_OR_RETURN(std::optional<records::Command> record,
                   db.catalog().Find(snapshot::kCommands, snapshot::Key(session.id(), command_id)));
  if (!record || record->info().state() == v1::Command::RUNNING) {
    const StatusOr<std::vector<std::shared_ptr<Command>>> listed = session.Commands();
    if (listed.ok()) {
      for (const auto& command : *listed) {
        if (command->id() == command_id) return command->GetState();
      }
    } else if (ReasonOf(listed.status()) != v1::SNAPSHOT_NOT_FOUND) {
      return listed.status();
    }
  }
  if (!record) return std::nullopt;
  return StateOf(*std::move(record));
}

StatusOr<std::optional<Command::State>> RecordedCommand(Database& db, const Session& session,
                                                        const v1::Step& step) {
  if (step.kind() != v1::Step::EXEC) return std::nullopt;
  ASSIGN_OR_RETURN(
      std::optional<records::Command> record,
      db.catalog().Find(snapshot::kStepCommands, snapshot::Key(session.id(), step.number())));
  if (record) return StateOf(*std::move(record));
  return RecordedCommand(db, session, step.command_id());
}

Command::State StateOf(records::Command record) {
  // Nothing is added to these, so they need no cap.
  OutputLog output(UINT64_MAX, record.output());
  InputLog input(UINT64_MAX, record.input());
  record.clear_output();
  record.clear_input();
  return {std::move(record), std::move(output), std::move(input)};
}

StatusOr<v1::CommandSpec> SpecOf(Database& db, const records::Command& command) {
  RETURN_IF_ERROR(CheckSize("a command on record", SizeOf(command.spec()), 4 * kMiB));
  v1::CommandSpec spec;
  RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), command.spec(), spec));
  return spec;
}

Duration TimeOf(const google::protobuf::Timestamp& time) {
  return std::chrono::seconds(std::clamp<int64_t>(time.seconds(), 0, kMaxSeconds)) +
         Duration(std::clamp(time.nanos(), 0, 999'999'999));
}

Duration TimeOf(const v1::Command& command, uint64_t elapsed_micros) {
  const Duration start = TimeOf(command.start_time());
  const auto room = (std::chrono::seconds(kMaxSeconds + 1) - start) / std::chrono::microseconds(1);
  return start + std::chrono::microseconds(std::min<uint64_t>(elapsed_micros, room));
}

Status ReadRecording(Database& db, SessionRegistry& sessions, const Caller& caller,
                     const v1::ReadRecordingRequest& request,
                     const std::function<Status(const v1::RecordingPart&)>& send) {
  ASSIGN_OR_RETURN(const auto found, sessions.Find(caller, request.session()));
  const Session& session = *found;
  ASSIGN_OR_RETURN(
      const StepRange range,
      ResolveRange(session, request.from_step(),
                   request.has_to_step() ? std::optional(request.to_step()) : std::nullopt));
  std::multimap<Duration, std::unique_ptr<StepReader>> open;  // By the time of the next part.
  const auto send_until = [&](Duration time) -> Status {
    while (!open.empty() && (open.begin()->first <= time || open.size() >= kMaxInterleavedSteps)) {
      auto entry = open.extract(open.begin());
      StepReader& reader = *entry.mapped();
      RETURN_IF_ERROR(send(reader.part()));
      if (reader.part().has_ended()) continue;
      RETURN_IF_ERROR(reader.Advance());
      entry.key() = TimeOf(reader.part().time());
      open.insert(std::move(entry));
    }
    return OkStatus();
  };
  for (uint64_t number = range.first; number <= range.last; ++number) {
    ASSIGN_OR_RETURN(const v1::Step step, session.record().GetStep(number));
    const Duration start = TimeOf(step.start_time());
    RETURN_IF_ERROR(send_until(request.interleave() ? start : Duration::max()));
    ASSIGN_OR_RETURN(std::unique_ptr<StepReader> reader,
                     StepReader::Open(db, session, step, request));
    open.emplace(start, std::move(reader));
  }
  return send_until(Duration::max());
}

}  // namespace snapvm::server
