// Starts threads, and returns an error if the host refuses one. Use std::thread directly only
// during a program's startup.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/status.h"
#include "base/time.h"

namespace snapvm {

// `name`, of at most 15 characters, shows in debuggers and profiles. The error has the errno EAGAIN
// or ENOMEM.
StatusOr<std::jthread> StartThread(const char* name,
                                   std::function<void(const std::stop_token&)> work);
StatusOr<std::jthread> StartThread(const char* name, std::function<void()> work);

// False if `stop` came first.
bool SleepUntil(Deadline deadline, const std::stop_token& stop);

// Fails if one more stack would leave the heap too little of a limited address space.
Status CheckAddressSpaceForStack();

// Runs `work` on a thread of its own or, if none can be started, when its result is asked for.
template <typename Work>
auto Async(Work work) {
  const auto run = [shared = std::make_shared<Work>(std::move(work))] { return (*shared)(); };
  try {
    if (CheckAddressSpaceForStack().ok()) return std::async(std::launch::async, run);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  }
  return std::async(std::launch::deferred, run);
}

}  // namespace snapvm
