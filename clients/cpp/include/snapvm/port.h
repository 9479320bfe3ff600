// A TCP connection into a guest.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace snapvm {

// One thread may read while another writes. Destruction breaks the connection, and what was written
// may then be lost: call Finish first to be sure of it.
class PortConnection {
 public:
  PortConnection(PortConnection&&) noexcept;
  PortConnection& operator=(PortConnection&&) noexcept;
  ~PortConnection();

  // Waits for the next bytes. Empty once the guest has ended its direction.
  absl::StatusOr<std::string> Read();

  // Sends data of any size, and blocks while the guest does not read. ABORTED if the connection is
  // gone; Read or Finish then says why.
  absl::Status Write(std::string_view data);

  // Ends this direction, as shutdown(2) does. Reading goes on.
  absl::Status CloseWrite();

  // For the reading thread: waits until both directions have ended, dropping what was not read.
  absl::Status Finish();

  // Breaks the connection, and so ends the calls in progress. Safe from any thread.
  void Cancel();

 private:
  friend class Client;
  struct Impl;
  explicit PortConnection(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace snapvm
