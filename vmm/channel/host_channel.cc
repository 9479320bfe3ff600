#include <thread>
#include <utility>

#include "base/text.h"
#include "base/thread.h"
#include "proto/errors.h"
#include "vmm/channel/channel.h"
#include "vmm/channel/multiplexer.h"

namespace snapvm::vmm {
namespace {

constexpr ReceiveBudget kHostBudget{.read_ahead_bytes = 16 << 20, .large_message_bytes = 16 << 20};

class HostEnd final : public Multiplexer {
 public:
  explicit HostEnd(Fd socket) : Multiplexer(std::move(socket), kHostBudget) {
    const MutexLock lock(mutex_);
    wire_.StartOver();
    wire_.Queue({FrameType::kHello, 0, kProtocolVersion, nonce_});
    Flush();
    if (!wire_.status().ok()) End(ToStd(wire_.status().message()));
  }

  StatusOr<std::unique_ptr<Stream>> Open() {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(end_);
    if (streams_.size() >= kMaxOpenStreams) {
      return Error(v1::NO_CAPACITY, Cat("the guest has ", kMaxOpenStreams,
                                        " calls open, which is the limit; wait for some to end"));
    }
    do {
      ++last_id_;
    } while (streams_.contains(last_id_));
    return std::unique_ptr<Stream>(MakeHandle(AddStream(last_id_)));
  }

  std::optional<uint32_t> peer_version() {
    const MutexLock lock(mutex_);
    return peer_version_;
  }

  std::optional<std::string> breach() {
    const MutexLock lock(mutex_);
    return breach_;
  }

  void Close() {
    const MutexLock lock(mutex_);
    End("the connection to the guest is closed");
  }

  // In place of Pump.
  void Refuse(const Status& cause) {
    const MutexLock lock(mutex_);
    end_.Update(cause);
    End("");
  }

 private:
  void OnFrame(const StatusOr<Frame>& frame) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!peer_version_) {
      // All that comes before the answer to our own hello was meant for an earlier daemon.
      if (frame.ok() && frame->type == FrameType::kWelcome && frame->payload == nonce_) {
        peer_version_ = frame->value;
      }
    } else if (frame.ok() && frame->type == FrameType::kReset) {
      EndForBreach(Cat("the guest's agent ended the connection: ", Printable(frame->payload, 200)));
    } else if (const Status taken = frame.ok() ? Deliver(*frame) : frame.status(); !taken.ok()) {
      EndForBreach(Cat("the guest broke the protocol: ", taken.message()));
    }
  }

  void OnHangUp() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    End("the connection to the guest was lost");
  }

  void EndForBreach(const std::string& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (end_.ok()) breach_ = why;
    End(why);
  }

  void End(std::string_view why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    end_.Update(absl::UnavailableError(ToAbsl(why)));
    EndStreams(end_);
    wire_.HangUp();
  }

  const std::string nonce_ = RandomBytes(kNonceBytes);
  std::optional<uint32_t> peer_version_ ABSL_GUARDED_BY(mutex_);
  uint32_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  Status end_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> breach_ ABSL_GUARDED_BY(mutex_);
};

class PumpedHostChannel final : public HostChannel {
 public:
  explicit PumpedHostChannel(Fd socket) : end_(std::make_shared<HostEnd>(std::move(socket))) {
    StatusOr<std::jthread> pump = StartThread("channel", [this] { end_->Pump(); });
    if (pump.ok()) {
      pump_ = *std::move(pump);
    } else {
      end_->Refuse(pump.status());
    }
  }
  ~PumpedHostChannel() override { Close(); }

  StatusOr<std::unique_ptr<Stream>> Open() override { return end_->Open(); }
  std::optional<uint32_t> peer_version() const override { return end_->peer_version(); }
  std::optional<std::string> breach() const override { return end_->breach(); }
  void Close() override { end_->Close(); }

 private:
  const std::shared_ptr<HostEnd> end_;
  std::jthread pump_;
};

}  // namespace

std::unique_ptr<HostChannel> HostChannel::Start(Fd socket) {
  return std::make_unique<PumpedHostChannel>(std::move(socket));
}

}  // namespace snapvm::vmm
