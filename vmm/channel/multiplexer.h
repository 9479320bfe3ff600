// What the two ends of a channel have in common: streams over a wire, with flow control.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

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

  // Everything from here on needs `mutex_`.

  // Called by Pump: for a frame or for damage in place of one, and when there is no peer.
  virtual void OnFrame(const StatusOr<Frame>& frame) = 0;
  virtual void OnHangUp() = 0;

  // A stream stays in `streams_` until this end closes it or the connection ends.
  StreamPtr AddStream(uint32_t id);
  std::unique_ptr<ListenableStream> MakeHandle(StreamPtr stream);
  void CloseStream(StreamState& stream);
  void EndStreams(const Status& why);

  // Acts on a frame that belongs to a stream. An error is the peer's breach of protocol.
  Status Deliver(const Frame& frame);

  void Flush();

  std::mutex mutex_;
  Wire wire_;
  ReceiveBudget budget_;
  std::map<uint32_t, StreamPtr> streams_;

 private:
  class Handle;
  using Lock = std::unique_lock<std::mutex>;

  Status Send(Lock& lock, StreamState& stream, std::string_view message, Deadline deadline);
  Status QueuePieces(Lock& lock, StreamState& stream, std::string_view message, Deadline deadline);
  StatusOr<std::string> Receive(Lock& lock, StreamState& stream, Deadline deadline);

  // Tells whoever reads the stream that something has arrived, or that nothing more will.
  void Announce(StreamState& stream);
  void GrantCredit(StreamState& stream);
  void FeedStarvedStreams();

  bool some_want_room_ = false;
  bool some_starved_ = false;
};

}  // namespace snapvm::vmm
