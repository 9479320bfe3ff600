// Small services of the guest's kernel that several parts of the agent use.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::guest {

// A file system in memory, of the agent's own, that a workload which fills /run leaves room in.
inline constexpr char kRunDirectory[] = "/run/snapvm";

// Prints one line on the console.
void Warn(const Status& problem);

// Prints one line on the console, and ends the VM.
[[noreturn]] void Die(const Status& problem);

// Runs `work` on a detached thread.
Status StartThread(std::function<void()> work);

// For files that the workload controls. Empty if `path` is missing, is not a regular file or is
// longer than `max_bytes`; a FIFO or a device is never opened.
std::string ReadRegularFile(const std::string& path, size_t max_bytes);

// Changes when the file does.
std::string StampOf(const std::string& path);

// Puts a file that everyone may read at `path`, whole or not at all.
Status ReplaceFile(const std::string& path, std::string_view content);

// For the short files of /proc, /sys and cgroups, relative to `directory` unless absolute. One that
// cannot be read is empty.
std::string ReadSetting(int directory, const char* name);
Status WriteSetting(int directory, const char* name, std::string_view value);

// The number after `key` in lines such as "oom_kill 3" or "MemTotal:  512 kB", or 0. With no key,
// the first.
uint64_t NumberAfter(std::string_view text, std::string_view key);

// A flag that poll(2) can wait for.
class Event {
 public:
  Event();

  // False if the system had no descriptor to give.
  bool valid() const { return fd_.valid(); }
  int fd() const { return fd_.get(); }

  void Set() const;
  void Clear() const;

 private:
  Fd fd_;
};

}  // namespace snapvm::guest
