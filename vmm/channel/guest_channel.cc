#include "vmm/channel/guest_channel.h"

#include <deque>
#include <thread>
#include <utility>

#include "base/text.h"
#include "vmm/channel/multiplexer.h"

namespace snapvm::vmm {
namespace {

// Small enough for the smallest guest.
constexpr ReceiveBudget kGuestBudget{.read_ahead_bytes = 2 << 20,
                                     .large_message_bytes = kMaxMessageBytes};

class GuestEnd final : public Multiplexer {
 public:
  explicit GuestEnd(Fd port)
      : Multiplexer(std::move(port), kGuestBudget), closed_(wire_.status()) {}

  StatusOr<std::unique_ptr<ListenableStream>> Accept(Deadline deadline) {
    MutexLock lock(mutex_);
    if (!arrived_.wait_until(lock, deadline, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return !closed_.ok() || !ready_.empty();
        })) {
      return absl::DeadlineExceededError("no stream came in time");
    }
    RETURN_IF_ERROR(closed_);
    StreamPtr stream = std::move(ready_.front());
    ready_.pop_front();
    return MakeHandle(std::move(stream));
  }

  void Close() {
    const MutexLock lock(mutex_);
    closed_.Update(absl::UnavailableError("the channel is closed"));
    Disconnect();
    wire_.HangUp();
    arrived_.notify_all();
  }

 private:
  void OnFrame(const StatusOr<Frame>& frame) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (frame.ok() && frame->type == FrameType::kHello && closed_.ok()) {
      Disconnect();
      connected_ = true;
      wire_.Queue({FrameType::kWelcome, 0, kProtocolVersion, frame->payload});
    } else if (connected_) {
      const Status taken = frame.ok() ? Take(*frame) : frame.status();
      if (taken.ok()) return;
      // Most often this is the half frame that a restore leaves, and a hello comes next.
      Disconnect();
      wire_.Queue({FrameType::kReset, 0, 0, ToStd(taken.message())});
    }
  }

  // The port's driver may learn that the host is there only after the host's first bytes, so a
  // hang-up proves nothing. A connection lasts until the next hello.
  void OnHangUp() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}

  Status Take(Frame frame) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (frame.type == FrameType::kOpen) {
      if (streams_.contains(frame.stream)) return absl::DataLossError("a stream was opened twice");
      const StreamPtr stream = opening_[frame.stream] = AddStream(frame.stream);
      stream->known_to_peer = stream->awaited = true;
      frame.type = FrameType::kMessage;
    }
    RETURN_IF_ERROR(Deliver(frame));
    const auto entry = opening_.find(frame.stream);
    if (entry == opening_.end()) return OkStatus();
    if (entry->second->inbox->has_message()) {
      entry->second->awaited = false;
      ready_.push_back(entry->second);
      opening_.erase(entry);
      arrived_.notify_one();
    } else if (!entry->second->end.ok()) {
      CloseStream(*entry->second);
      opening_.erase(entry);
    }
    return OkStatus();
  }

  void Disconnect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    connected_ = false;
    EndStreams(absl::UnavailableError("the connection to the daemon is over"));
    opening_.clear();
    ready_.clear();
    wire_.StartOver();
  }

  Status closed_ ABSL_GUARDED_BY(mutex_);
  bool connected_ ABSL_GUARDED_BY(mutex_) = false;
  // Streams that have not been accepted: before their first message is whole, and after.
  std::map<uint32_t, StreamPtr> opening_ ABSL_GUARDED_BY(mutex_);
  std::deque<StreamPtr> ready_ ABSL_GUARDED_BY(mutex_);
  std::condition_variable arrived_;
};

class PumpedGuestChannel final : public GuestChannel {
 public:
  explicit PumpedGuestChannel(Fd port)
      : end_(std::make_shared<GuestEnd>(std::move(port))), pump_([this] { end_->Pump(); }) {}
  ~PumpedGuestChannel() override { Close(); }

  StatusOr<std::unique_ptr<ListenableStream>> Accept(Deadline deadline) override {
    return end_->Accept(deadline);
  }
  void Close() override { end_->Close(); }

 private:
  const std::shared_ptr<GuestEnd> end_;
  std::jthread pump_;
};

}  // namespace

std::unique_ptr<GuestChannel> GuestChannel::Start(Fd port) {
  return std::make_unique<PumpedGuestChannel>(std::move(port));
}

}  // namespace snapvm::vmm
