// A socket with or without TLS, and a way to wait for some.
#pragma once

#include <poll.h>

#include <atomic>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "server/proxy/http.h"
#include "server/proxy/tls.h"

namespace snapvm::server::proxy {

// Whoever fills a queue pauses when it holds this much.
inline constexpr size_t kQueueBytes = 96 << 10;

// Where one thread waits. Any other may call Wake and Stop.
class Poller {
 public:
  explicit Poller(Fd event) : event_(std::move(event)) {}

  void Wake() const;
  void Stop();

  // ABORTED once it is stopped.
  Status Check() const;

  // Returns when one of `wanted` is ready, or at Wake. Fails as Check, or with DEADLINE_EXCEEDED.
  Status Wait(std::vector<pollfd>& wanted, Deadline deadline) const;
  Status Wait(std::vector<pollfd>&& wanted, Deadline deadline) const {
    return Wait(wanted, deadline);
  }

 private:
  const Fd event_;
  std::atomic<bool> stopped_ = false;
};

class Stream {
 public:
  // `socket` does not block.
  explicit Stream(Fd socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }
  bool secure() const { return tls_ != nullptr; }

  // Before anything is passed. Fails as Poller::Wait, with UNAVAILABLE if the peer just left, or
  // with PERMISSION_DENIED.
  Status Secure(TlsSession session, const Poller& poller, Deadline deadline);

  // Sends and receives what it can without waiting. Returns whether anything changed.
  bool Pump();
  // What to wait for once it has not.
  pollfd wanted() const;

  ByteQueue& received() { return received_; }
  // Whether no more will be added to that, and whether that is by a fault.
  bool ended() const { return ended_; }
  bool reset() const { return reset_; }

  void Queue(std::string_view bytes);
  size_t unsent_bytes() const { return unsent_.size(); }
  // Whether the peer takes no more. What is queued is then dropped.
  bool write_closed() const { return write_closed_; }

  // Tells the peer that no more will come.
  void Finish();

 private:
  bool Send();
  bool Receive();

  Fd socket_;
  TlsSession tls_{nullptr, nullptr};
  ByteQueue received_;
  ByteQueue unsent_;
  bool ended_ = false;
  bool reset_ = false;
  bool write_closed_ = false;
  bool reader_must_write_ = false;
};

}  // namespace snapvm::server::proxy
