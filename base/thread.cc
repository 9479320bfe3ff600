#include "base/thread.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <cstdlib>
#include <system_error>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/units.h"

namespace snapvm {

StatusOr<std::jthread> StartThread(const char* name,
                                   std::function<void(const std::stop_token&)> work) {
  RETURN_IF_ERROR(CheckAddressSpaceForStack());
  try {
    return std::jthread([name, work = std::move(work)](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), name);
      work(stop);
    });
  } catch (const std::system_error& error) {
    return ErrnoError(error.code().value(), "start a thread");
  }
}

StatusOr<std::jthread> StartThread(const char* name, std::function<void()> work) {
  return StartThread(name, [work = std::move(work)](const std::stop_token&) { work(); });
}

// Where stacks take the last of it, an allocation fails next, and that ends the program.
bool SleepUntil(Deadline deadline, const std::stop_token& stop) {
  Mutex mutex;  // Guards nothing: a wait needs one.
  MutexLock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, deadline, [] { return false; });
  return !stop.stop_requested();
}

Status CheckAddressSpaceForStack() {
  constexpr size_t kHeapMarginBytes = 512 * kMiB;
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return OkStatus();
  ASSIGN_OR_RETURN(const std::string sizes, ReadFile("/proc/self/statm", kKiB));
  const uint64_t used_bytes = std::strtoull(sizes.c_str(), nullptr, 10) * getpagesize();
  return used_bytes + kHeapMarginBytes <= limit.rlim_cur ? OkStatus()
                                                         : ErrnoError(ENOMEM, "start a thread");
}

}  // namespace snapvm
