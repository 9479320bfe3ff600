#include "vmm/channel/multiplexer.h"

#include <algorithm>
#include <utility>

#include "base/mutex.h"
#include "base/text.h"

namespace snapvm::vmm {
namespace {

// Senders wait while this much is queued for the wire. Short messages have twice the room, so that
// bulk data does not keep them waiting.
constexpr size_t kRoomBytes = 128 * 1024;
constexpr size_t kShortMessageBytes = 1024;

// Credits and closes are queued without waiting. Only a peer that never reads lets them reach this.
constexpr size_t kMaxUnsentBytes = 1024 * 1024;

Status Closed() { return absl::CancelledError("the stream is closed"); }

template <typename Predicate>
bool Await(std::condition_variable& changed, MutexLock& lock, Deadline deadline, Predicate ready) {
  if (deadline == kNoDeadline) changed.wait(lock, ready);
  return ready() || (Clock::now() < deadline && changed.wait_until(lock, deadline, ready));
}

}  // namespace

class Multiplexer::Handle final : public ListenableStream {
 public:
  Handle(std::shared_ptr<Multiplexer> owner, StreamPtr stream)
      : owner_(std::move(owner)), stream_(std::move(stream)) {}
  ~Handle() override { Close(); }

  Status Send(std::string_view message, Deadline deadline) override {
    const MutexLock sending(send_mutex_);
    MutexLock lock(owner_->mutex_);
    Status sent = owner_->Send(lock, *stream_, message, deadline);
    owner_->Flush();
    return sent;
  }

  Status SendAndClose(std::string_view message, Deadline deadline) override {
    const MutexLock sending(send_mutex_);
    MutexLock lock(owner_->mutex_);
    Status sent = owner_->Send(lock, *stream_, message, deadline);
    owner_->CloseStream(*stream_);
    owner_->Flush();
    return sent;
  }

  StatusOr<std::string> Receive(Deadline deadline) override {
    MutexLock lock(owner_->mutex_);
    return owner_->Receive(lock, *stream_, deadline);
  }

  void Listen(Listener listener) override {
    const MutexLock lock(owner_->mutex_);
    stream_->listener = std::move(listener);
    stream_->awaited = true;
    owner_->Announce(*stream_);
    owner_->Flush();
  }

  void WhenReady(std::function<void()> ready) override {
    const MutexLock lock(owner_->mutex_);
    stream_->when_ready = std::move(ready);
    stream_->awaited = true;
    owner_->Announce(*stream_);
    owner_->Flush();
  }

  void Close() override {
    const MutexLock lock(owner_->mutex_);
    owner_->CloseStream(*stream_);
    owner_->Flush();
  }

 private:
  const std::shared_ptr<Multiplexer> owner_;
  const StreamPtr stream_;
  Mutex send_mutex_;  // Keeps the pieces of two messages apart.
};

void Multiplexer::Pump() {
  FrameDecoder decoder;
  char buffer[64 * 1024];
  while (unlocked_wire_.Wait()) {
    for (bool more = true; more;) {
      StatusOr<std::string_view> input = unlocked_wire_.Read(buffer);
      more = input.ok() && !input->empty();
      while (more) {
        const std::optional<StatusOr<Frame>> frame = decoder.Next(*input);
        if (!frame) break;
        const MutexLock lock(mutex_);
        OnFrame(*frame);
      }
      const MutexLock lock(mutex_);
      if (!input.ok()) OnHangUp();
      if (wire_.hung_up()) return;
      Flush();
    }
  }
}

Multiplexer::StreamPtr Multiplexer::AddStream(uint32_t id) {
  auto stream = std::make_shared<StreamState>();
  stream->id = id;
  stream->inbox.emplace(budget_);
  streams_[id] = stream;
  return stream;
}

std::unique_ptr<ListenableStream> Multiplexer::MakeHandle(StreamPtr stream) {
  stream->awaited = false;
  return std::make_unique<Handle>(shared_from_this(), std::move(stream));
}

void Multiplexer::CloseStream(StreamState& stream) {
  if (!stream.inbox) return;
  if (stream.end.ok() && stream.known_to_peer) wire_.Queue({FrameType::kClose, stream.id});
  stream.end.Update(Closed());
  stream.inbox.reset();
  stream.listener = nullptr;
  Announce(stream);
  // The id may by now belong to a stream of a later connection.
  const auto entry = streams_.find(stream.id);
  if (entry != streams_.end() && entry->second.get() == &stream) streams_.erase(entry);
  FeedStarvedStreams();
}

void Multiplexer::EndStreams(const Status& why) {
  for (const auto& [id, stream] : std::exchange(streams_, {})) {
    stream->end.Update(why);
    Announce(*stream);
  }
}

Status Multiplexer::Deliver(const Frame& frame) {
  if (frame.type < FrameType::kMessage || frame.type > FrameType::kClose) {
    return absl::DataLossError(Cat("a frame has the wrong type ", static_cast<int>(frame.type)));
  }
  if (wire_.unsent_bytes() > kMaxUnsentBytes)
    return absl::DataLossError("it sends but never reads");
  // Frames may cross this end's close.
  const auto entry = streams_.find(frame.stream);
  if (entry == streams_.end()) return OkStatus();
  StreamState& stream = *entry->second;
  if (!stream.known_to_peer || !stream.end.ok()) {
    return absl::DataLossError("a frame came on a stream that is not open");
  }
  if (frame.type == FrameType::kCredit) {
    stream.credit += frame.value;
    if (stream.sending) stream.changed.notify_all();
    return OkStatus();
  }
  if (frame.type == FrameType::kClose) {
    stream.end = Closed();
  } else if (frame.type == FrameType::kMessage) {
    RETURN_IF_ERROR(stream.inbox->Begin(frame.value, frame.payload));
  } else {
    RETURN_IF_ERROR(stream.inbox->Continue(frame.payload));
  }
  Announce(stream);
  return OkStatus();
}

void Multiplexer::Flush() {
  wire_.Flush();
  if (!some_want_room_ || wire_.unsent_bytes() >= kRoomBytes) return;
  some_want_room_ = false;
  for (const auto& [id, stream] : streams_) {
    if (std::exchange(stream->wants_room, false)) stream->changed.notify_all();
  }
}

Status Multiplexer::Send(MutexLock& lock, StreamState& stream, std::string_view message,
                         Deadline deadline) {
  if (message.size() > kMaxMessageBytes) {
    return absl::InvalidArgumentError(
        Cat("a message of ", message.size(), " bytes is over the limit of ", kMaxMessageBytes));
  }
  stream.sending = true;
  Status queued = QueuePieces(lock, stream, message, deadline);
  stream.sending = false;
  if (absl::IsDeadlineExceeded(queued)) CloseStream(stream);
  return queued;
}

Status Multiplexer::QueuePieces(MutexLock& lock, StreamState& stream, std::string_view message,
                                Deadline deadline) {
  const size_t room = message.size() <= kShortMessageBytes ? 2 * kRoomBytes : kRoomBytes;
  Frame frame{stream.known_to_peer ? FrameType::kMessage : FrameType::kOpen, stream.id,
              static_cast<uint32_t>(message.size())};
  size_t cost = kMessageCost;
  const auto ready = [&] {
    mutex_.AssumeHeld();
    if (!stream.end.ok()) return true;
    if (wire_.unsent_bytes() < room) return stream.credit >= std::max<size_t>(cost, 1);
    some_want_room_ = stream.wants_room = true;
    return false;
  };
  do {
    if (!ready()) Flush();
    if (!Await(stream.changed, lock, deadline, ready)) {
      return absl::DeadlineExceededError("the other end did not take a message in time");
    }
    RETURN_IF_ERROR(stream.end);
    frame.payload = message.substr(0, std::min(stream.credit - cost, kMaxPayloadBytes));
    wire_.Queue(frame);
    stream.known_to_peer = true;
    stream.credit -= cost + frame.payload.size();
    message.remove_prefix(frame.payload.size());
    frame = {FrameType::kMore, stream.id};
    cost = 0;
  } while (!message.empty());
  return OkStatus();
}

StatusOr<std::string> Multiplexer::Receive(MutexLock& lock, StreamState& stream,
                                           Deadline deadline) {
  const auto ready = [&] { return !stream.end.ok() || stream.inbox->has_message(); };
  if (!ready()) {
    stream.awaited = true;
    GrantCredit(stream);
    Flush();
    const bool in_time = Await(stream.changed, lock, deadline, ready);
    stream.awaited = false;
    if (!in_time) return absl::DeadlineExceededError("no message came in time");
  }
  if (!stream.inbox || !stream.inbox->has_message()) return stream.end;
  std::string message = *stream.inbox->Take();
  FeedStarvedStreams();
  GrantCredit(stream);
  Flush();
  return message;
}

void Multiplexer::Announce(StreamState& stream) {
  while (stream.listener && stream.inbox && stream.inbox->has_message()) {
    stream.listener(*stream.inbox->Take());
    FeedStarvedStreams();
  }
  if (stream.listener && !stream.end.ok()) std::exchange(stream.listener, nullptr)(stream.end);
  GrantCredit(stream);
  if (stream.end.ok() && !stream.inbox->has_message()) return;
  stream.changed.notify_all();
  if (!stream.when_ready) return;
  stream.awaited = false;
  std::exchange(stream.when_ready, nullptr)();
}

void Multiplexer::GrantCredit(StreamState& stream) {
  if (!stream.end.ok()) return;
  const uint32_t credit = stream.inbox->Grant(stream.awaited);
  if (credit > 0) wire_.Queue({FrameType::kCredit, stream.id, credit});
  if (stream.inbox->starved()) some_starved_ = true;
}

void Multiplexer::FeedStarvedStreams() {
  if (!std::exchange(some_starved_, false)) return;
  for (const auto& [id, stream] : streams_) {
    if (stream->inbox->starved()) GrantCredit(*stream);
  }
}

}  // namespace snapvm::vmm
