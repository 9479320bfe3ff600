// The link between the daemon and a guest's agent: many streams of messages over one byte pipe,
// each with its own flow control. Both ends use this code. vmm/README.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::vmm {

// The protocol that this release speaks. The daemon must go on speaking every earlier one.
inline constexpr uint32_t kProtocolVersion = 2;

inline constexpr size_t kMaxMessageBytes = 4 * 1024 * 1024;
inline constexpr size_t kMaxOpenStreams = 1024;

// One ordered, two-way flow of messages. One thread may send while another receives, and any
// thread may close it. Destruction closes it. It may outlive its channel.
class Stream {
 public:
  virtual ~Stream() = default;

  // Waits while the peer has too much of this stream unread; other streams are not held up.
  // CANCELLED if either end has closed the stream, UNAVAILABLE if the connection is over. After
  // DEADLINE_EXCEEDED the stream is closed.
  virtual Status Send(std::string_view message, Deadline deadline) = 0;

  // The next message. What the peer sent before it closed the stream is still delivered; after that
  // come the errors that Send gives. DEADLINE_EXCEEDED loses nothing, and the call can be repeated.
  virtual StatusOr<std::string> Receive(Deadline deadline) = 0;

  // Waits with no thread: calls `ready` once, as soon as Receive would return at once. It runs
  // under the channel's lock, so it must be brief and must not use any stream.
  virtual void WhenReady(std::function<void()> ready) = 0;

  // Ends both directions, and wakes the calls above. Never waits for the peer.
  virtual void Close() = 0;

  // Send, then Close. A channel's streams do both in one write, which spares the peer a wake-up.
  virtual Status SendAndClose(std::string_view message, Deadline deadline) {
    Status sent = Send(message, deadline);
    Close();
    return sent;
  }
};

// The daemon's end. It trusts nothing that arrives: its memory stays bounded whatever the guest
// sends, and a breach of the protocol ends the connection. Thread-safe.
class HostChannel {
 public:
  // Starts a new connection on `socket`, without waiting for the guest. The guest may be booting,
  // or restored from a snapshot with half a frame sent in each direction; the streams that it had
  // then end with UNAVAILABLE. Streams can be opened and sent on at once, so that a first call
  // costs no extra round trip.
  static std::unique_ptr<HostChannel> Start(Fd socket);

  // Closes the connection.
  virtual ~HostChannel() = default;

  // NO_CAPACITY past kMaxOpenStreams, UNAVAILABLE if the connection is over. Also fails if the
  // host refused the channel its thread.
  virtual StatusOr<std::unique_ptr<Stream>> Open() = 0;

  // The agent's protocol version, once it has answered.
  virtual std::optional<uint32_t> peer_version() const = 0;

  // What the guest did, in a printable line, if that is what ended the connection.
  virtual std::optional<std::string> breach() const = 0;

  // Ends the connection and all its streams.
  virtual void Close() = 0;
};

}  // namespace snapvm::vmm
