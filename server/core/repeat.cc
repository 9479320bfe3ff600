#include "server/core/repeat.h"

#include <pthread.h>

#include <memory>
#include <thread>

#include "base/thread.h"

namespace snapvm::server {

Lease Repeat(const char* name, Duration pause, std::function<void(const std::stop_token&)> work) {
  const auto thread = std::make_shared<std::jthread>(
      [name, pause, work = std::move(work)](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), name);
        while (!stop.stop_requested()) {
          work(stop);
          SleepUntil(After(pause), stop);
        }
      });
  return Lease([thread] {
    thread->request_stop();
    thread->join();
  });
}

}  // namespace snapvm::server
