#include "server/core/repeat.h"

#include <pthread.h>

#include <condition_variable>
#include <memory>
#include <thread>

#include "base/mutex.h"

namespace snapvm::server {

Lease Repeat(const char* name, Duration pause, std::function<void(const std::stop_token&)> work) {
  const auto thread = std::make_shared<std::jthread>(
      [name, pause, work = std::move(work)](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), name);
        Mutex mutex;  // Only for the wait, which needs one.
        std::condition_variable_any never;
        while (!stop.stop_requested()) {
          work(stop);
          MutexLock lock(mutex);
          never.wait_for(lock, stop, pause, [] { return false; });
        }
      });
  return Lease([thread] {
    thread->request_stop();
    thread->join();
  });
}

}  // namespace snapvm::server
