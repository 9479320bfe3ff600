// Serves one disk to one VMM over a socket, in the Network Block Device protocol.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "base/fd.h"
#include "base/mutex.h"
#include "vmm/vm.h"

namespace snapvm::vmm {

// Has a thread of its own, so that one guest's I/O holds up no other's. The client is not trusted:
// a request outside the disk fails, and a breach of the protocol ends the connection.
//
// There is no flush. A write is durable when the next snapshot is, and no sooner matters: a crash
// takes the whole machine back to a snapshot.
class NbdServer {
 public:
  // The disk reads as zeros, and takes no writes, until Attach. If it fails a request, `end_vm` is
  // called before the client hears of it.
  NbdServer(Fd socket, uint64_t size_bytes, std::function<void(const Status&)> end_vm);
  ~NbdServer();

  Status Start();
  void Attach(std::shared_ptr<Disk> disk);

 private:
  Status Negotiate();
  Status ServeRequest();
  uint32_t Trim(Extent extent);
  uint32_t Perform(uint16_t command, uint64_t offset, std::span<char> data);

  const Fd socket_;
  const uint64_t size_bytes_;
  const std::function<void(const Status&)> end_vm_;
  std::string buffer_;
  bool failure_logged_ = false;

  Mutex mutex_;
  std::shared_ptr<Disk> disk_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace snapvm::vmm
