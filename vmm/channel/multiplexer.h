// What the two ends of a channel have in common: streams over a wire, with flow control.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "vmm/channel/frame.h"
#include "vmm/channel/guest_channel.h"
#include "vmm/channel/inbox.h"
#include "vmm/channel/wire.h"

namespace snapvm::vmm {

// A sender writes to the wire itself, so the usual message changes threads only on arrival. Each
// end derives from this and adds its half of the handshake. Streams share ownership of it.
class Multiplexer : public std::enable_shared_from_this<Multiplexer> {
 public:
  Multiplexer(Fd fd, ReceiveBudget budget) : wire_(std::move(fd)), budget_(budget) {}
  virtual ~Multiplexer() = default;

  // Reads frames, and writes what senders had to leave queued, until Wire::HangUp.
  void Pump();

 protected:
  // Guarded by `mutex_`.
  struct StreamState {
    uint32_t id = 0;
    std::condition_variable changed;
    // Not OK once nothing more can be sent or can arrive.
    Status end;
    bool known_to_peer = false;
    bool sending = false;
    bool wants_room = false;
    uint64_t credit = kInitialCredit;
    // Gone once this end has closed the stream.
    std::optional<Inbox> inbox;
    bool awaited = false;
    ListenableStream::Listener listener;
    std::function<void()> when_ready;
  };
  using StreamPtr = std::shared_ptr<StreamState>;

  // Called by Pump: for a frame or for damage in place of one, and when there is no peer.
  virtual void OnFrame(const StatusOr<Frame>& frame) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual void OnHangUp() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  // A stream stays in `streams_` until this end closes it or the connection ends.
  StreamPtr AddStream(uint32_t id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::unique_ptr<ListenableStream> MakeHandle(StreamPtr stream)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CloseStream(StreamState& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndStreams(const Status& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Acts on a frame that belongs to a stream. An error is the peer's breach of protocol.
  Status Deliver(const Frame& frame) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Wire wire_ ABSL_GUARDED_BY(mutex_);
  ReceiveBudget budget_ ABSL_GUARDED_BY(mutex_);
  std::map<uint32_t, StreamPtr> streams_ ABSL_GUARDED_BY(mutex_);

 private:
  class Handle;
  Status Send(MutexLock& lock, StreamState& stream, std::string_view message, Deadline deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status QueuePieces(MutexLock& lock, StreamState& stream, std::string_view message,
                     Deadline deadline) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  StatusOr<std::string> Receive(MutexLock& lock, StreamState& stream, Deadline deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Tells whoever reads the stream that something has arrived, or that nothing more will.
  void Announce(StreamState& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GrantCredit(StreamState& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FeedStarvedStreams() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Wire& unlocked_wire_ = wire_;  // For Pump to call Wait and Read, which need no lock.
  bool some_want_room_ ABSL_GUARDED_BY(mutex_) = false;
  bool some_starved_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::vmm
