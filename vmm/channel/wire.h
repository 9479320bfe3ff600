// The byte pipe under a channel: a socket in the daemon, a virtio-serial port in the guest.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "vmm/channel/frame.h"

namespace snapvm::vmm {

// Only Wait ever blocks. Wait and Read are for one thread; the rest needs the owner's lock.
class Wire {
 public:
  explicit Wire(Fd fd);

  // Whether it could be set up.
  const Status& status() const { return status_; }

  void Queue(const Frame& frame) { EncodeFrame(frame, unsent_); }

  // Forgets what is queued, and queues an end for whatever part of a frame the peer has.
  void StartOver() { unsent_.assign(1, kFrameEnd); }

  // Writes as much as the peer takes. Wait then returns when it is worth calling again.
  void Flush();

  size_t unsent_bytes() const { return unsent_.size(); }

  // Waits for a change: new input, room to write, or a peer that comes or goes. Input that was left
  // unread is no change. False after HangUp.
  bool Wait();

  // What has arrived, which may be nothing. UNAVAILABLE while there is no peer.
  StatusOr<std::string_view> Read(std::span<char> buffer);

  // Ends Wait, and shows a socket's peer that this end has gone.
  void HangUp();
  bool hung_up() const { return hung_up_; }

 private:
  Status SetUp();
  Status Watch(int operation, bool for_room);

  Fd fd_;
  Fd epoll_;
  Fd interrupt_;
  bool is_socket_ = false;
  bool hung_up_ = false;
  bool watching_for_room_ = false;
  std::string unsent_;
  Status status_;
};

}  // namespace snapvm::vmm
