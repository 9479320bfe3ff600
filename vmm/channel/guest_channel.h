// The agent's end of the channel. channel.h has the daemon's.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/fd.h"
#include "vmm/channel/channel.h"

namespace snapvm::vmm {

// A stream whose input can also be pushed, for a thread that has other things to wait for.
class ListenableStream : public Stream {
 public:
  // Is given what Receive would return, up to and including the first error. It runs under the
  // channel's lock, so it must be brief and must not use any stream.
  using Listener = std::function<void(StatusOr<std::string>)>;

  // Takes the place of Receive. `listener` is not called after Close has returned.
  virtual void Listen(Listener listener) = 0;
};

// Serves one connection after another on the same port. When the daemon starts a new one, as it
// does after a restore, the streams of the last end with UNAVAILABLE. Thread-safe.
class GuestChannel {
 public:
  static std::unique_ptr<GuestChannel> Start(Fd port);

  // Closes the channel.
  virtual ~GuestChannel() = default;

  // The next stream whose first message has arrived whole, in the order of their arrival.
  // UNAVAILABLE after Close.
  virtual StatusOr<std::unique_ptr<ListenableStream>> Accept(Deadline deadline) = 0;

  // Ends all streams, and serves no further connection.
  virtual void Close() = 0;
};

}  // namespace snapvm::vmm
