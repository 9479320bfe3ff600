// The daemon's end of shim::ServeRemaps, which keeps QEMU's main thread inside a stop.
#pragma once

#include <cstdint>

#include "base/fd.h"
#include "vmm/page_remapper.h"
#include "vmm/qemu/shim/protocol.h"

namespace snapvm::vmm {

// A stop takes AwaitBlocked, any number of Executes, and Release. QEMU is not trusted: all the
// waits of one stop take at most `timeout`. For one thread at a time.
class RemapChannel {
 public:
  // `address` is that of the guest's memory in QEMU.
  RemapChannel(Fd socket, uint64_t address, Duration timeout)
      : socket_(std::move(socket)), address_(address), timeout_(timeout) {}

  // Readable once AwaitBlocked need not wait.
  int socket() const { return socket_.get(); }

  Status AwaitBlocked();
  Status Execute(const RemapOrder& order);

  // Fails, and leaves the thread blocked, if a request was not answered. QEMU must then be ended.
  Status Release();

 private:
  Status Send(const shim::RemapRequest& request, int file);
  StatusOr<shim::Reply> Receive();

  const Fd socket_;
  const uint64_t address_;
  const Duration timeout_;
  Duration wait_left_{};
  Status broken_;
};

}  // namespace snapvm::vmm
