// File descriptors, and I/O on them that finishes or says why not. All are close-on-exec.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/time.h"

namespace snapvm {

// Owns a descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

struct SocketPair {
  Fd ours;
  Fd theirs;
};

StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0600);
StatusOr<Pipe> MakePipe();

// Connected Unix sockets; `type` is SOCK_STREAM or SOCK_SEQPACKET.
StatusOr<SocketPair> MakeSocketPair(int type);

// A file in `directory` that has no name, so that not even a crash leaves it behind.
StatusOr<Fd> MakeScratchFile(const std::string& directory);

// Makes the directory's entries durable. `action` names the failure, as in "sync the home".
Status SyncDirectory(const std::string& path, std::string_view action);

// A file in memory that holds `contents`.
StatusOr<Fd> MakeMemoryFile(const char* name, std::string_view contents);

// Waits for one of the poll(2) `events`, or for a hang-up. DEADLINE_EXCEEDED if none comes.
Status WaitFor(int fd, short events, Deadline deadline);

// Reads at least one byte, or returns 0 at the end of the input.
StatusOr<size_t> ReadSome(int fd, std::span<char> buffer, Deadline deadline = kNoDeadline);

// Fills `buffer`. OUT_OF_RANGE if the input ends first.
Status ReadExactly(int fd, std::span<char> buffer, Deadline deadline = kNoDeadline);
Status ReadExactlyAt(int fd, std::span<char> buffer, uint64_t offset);

// Reads to the end of the input. RESOURCE_EXHAUSTED past `max_bytes`.
StatusOr<std::string> ReadToEnd(int fd, size_t max_bytes, Deadline deadline = kNoDeadline);
StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes);

// The deadline holds for sockets and for non-blocking descriptors. Sockets raise no SIGPIPE.
Status WriteAll(int fd, std::string_view data, Deadline deadline = kNoDeadline);
Status WriteAllAt(int fd, std::string_view data, uint64_t offset);

// Sends `data`, which must be short and not empty, with a copy of `passed`.
Status SendWithFd(int socket, std::string_view data, int passed);

// Receives one message, and into `passed` the descriptor that came with it, if one did.
StatusOr<size_t> ReceiveWithFd(int socket, std::span<char> buffer, Fd& passed, Deadline deadline);

}  // namespace snapvm
