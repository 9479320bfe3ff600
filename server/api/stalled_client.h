// Keeps a client that has stopped sending or reading from holding on to a guest that has ended.
#pragma once

#include <chrono>
#include <thread>

#include "base/thread.h"
#include "server/core/streams.h"
#include "server/machine/guest.h"

namespace snapvm::server {

// Until the result is destroyed, cancels `client` a while after the end of `guest`. One that has
// not stalled has learnt of that end by then, and why.
inline StatusOr<std::jthread> CancelIfItOutlasts(const ClientCall& client, Guest& guest) {
  return StartThread("stalled-client",
                     [cancel = client.cancel, &guest](const std::stop_token& stop) {
                       if (guest.AwaitEnd(kNoDeadline, stop).ok()) return;
                       const Deadline deadline = After(std::chrono::seconds(5));
                       while (!stop.stop_requested() && Clock::now() < deadline) {
                         std::this_thread::sleep_for(std::chrono::milliseconds(20));
                       }
                       if (!stop.stop_requested()) cancel();
                     });
}

}  // namespace snapvm::server
