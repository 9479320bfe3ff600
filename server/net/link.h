// The daemon's end of a guest's network device. It never waits.
#pragma once

#include <poll.h>

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::server::net {

// For one thread at a time.
class Link {
 public:
  // As Vm::TakeNetworkSocket gives it.
  explicit Link(Fd socket);

  // The next frame, if one has come. Valid until the next call.
  std::optional<std::string_view> Receive();

  // Sends a frame that is in two parts, unless the guest is behind.
  bool TrySend(std::string_view headers, std::string_view data);

  // For a short frame, which waits if need be. It is lost if too many do.
  void Send(std::string frame);

  // Sends those that wait.
  void Flush();

  // Whether a frame has not fitted since the last Flush.
  bool full() const { return full_; }
  // Whether the VM has gone.
  bool lost() const { return lost_; }
  pollfd wanted() const;

 private:
  const Fd socket_;
  std::string frame_;
  std::deque<std::string> waiting_;
  bool full_ = false;
  bool lost_ = false;
};

}  // namespace snapvm::server::net
