#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fd_passing.h"
#include "base/text.h"

namespace snapvm {

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (const int error = errno; !fd.valid()) return ErrnoError(error, Cat("open ", Quoted(path)));
  return fd;
}

StatusOr<Pipe> MakePipe() {
  int fds[2];
  if (pipe2(fds, O_CLOEXEC) != 0) return ErrnoError("make a pipe");
  return Pipe{Fd(fds[0]), Fd(fds[1])};
}

StatusOr<SocketPair> MakeSocketPair(int type) {
  int fds[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds) != 0) return ErrnoError("make sockets");
  return SocketPair{Fd(fds[0]), Fd(fds[1])};
}

StatusOr<Fd> MakeScratchFile(const std::string& directory) {
  StatusOr<Fd> file = OpenFile(directory, O_TMPFILE | O_RDWR);
  if (ErrnoOf(file.status()) != EOPNOTSUPP) return file;
  // Some file systems cannot make a file without a name.
  const std::string path = Cat(directory, "/", Hex(RandomBytes(16)));
  file = OpenFile(path, O_CREAT | O_EXCL | O_RDWR);
  unlink(path.c_str());
  return file;
}

Status SyncDirectory(const std::string& path, std::string_view action) {
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(path, O_RDONLY | O_DIRECTORY));
  return fsync(directory.get()) == 0 ? OkStatus() : ErrnoError(action);
}

StatusOr<Fd> MakeMemoryFile(const char* name, std::string_view contents) {
  Fd file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid()) return ErrnoError("make a memory file");
  RETURN_IF_ERROR(WriteAllAt(file.get(), contents, 0));
  return file;
}

Status WaitFor(int fd, short events, Deadline deadline) {
  while (true) {
    const int64_t left_ns = std::max<int64_t>(0, Duration(deadline - Clock::now()).count());
    const timespec timeout{left_ns / 1'000'000'000, left_ns % 1'000'000'000};
    pollfd entry{fd, events, 0};
    const int ready = ppoll(&entry, 1, deadline == kNoDeadline ? nullptr : &timeout, nullptr);
    if (ready > 0) return OkStatus();
    if (ready == 0) return absl::DeadlineExceededError("timed out");
    if (errno != EINTR) return ErrnoError("poll");
  }
}

StatusOr<size_t> ReadSome(int fd, std::span<char> buffer, Deadline deadline) {
  for (bool wait = deadline != kNoDeadline;; wait = true) {
    if (wait) RETURN_IF_ERROR(WaitFor(fd, POLLIN, deadline));
    const ssize_t got = read(fd, buffer.data(), buffer.size());
    if (got >= 0) return static_cast<size_t>(got);
    if (errno != EINTR && errno != EAGAIN) return ErrnoError("read");
  }
}

Status ReadExactly(int fd, std::span<char> buffer, Deadline deadline) {
  while (!buffer.empty()) {
    ASSIGN_OR_RETURN(const size_t got, ReadSome(fd, buffer, deadline));
    if (got == 0) return absl::OutOfRangeError("the input ended early");
    buffer = buffer.subspan(got);
  }
  return OkStatus();
}

Status ReadExactlyAt(int fd, std::span<char> buffer, uint64_t offset) {
  while (!buffer.empty()) {
    const ssize_t got = pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return ErrnoError("read");
    if (got == 0) return absl::OutOfRangeError("the file ended early");
    buffer = buffer.subspan(got);
    offset += got;
  }
  return OkStatus();
}

StatusOr<std::string> ReadToEnd(int fd, size_t max_bytes, Deadline deadline) {
  std::string contents;
  char buffer[16384];
  while (true) {
    ASSIGN_OR_RETURN(const size_t got, ReadSome(fd, buffer, deadline));
    if (got == 0) return contents;
    if (got > max_bytes - contents.size()) {
      return absl::ResourceExhaustedError(Cat("longer than the limit of ", max_bytes, " bytes"));
    }
    contents.append(buffer, got);
  }
}

StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  StatusOr<std::string> contents = ReadToEnd(file.get(), max_bytes);
  if (!contents.ok()) return Annotate(contents.status(), Quoted(path));
  return contents;
}

Status WriteAll(int fd, std::string_view data, Deadline deadline) {
  bool is_socket = true;
  while (!data.empty()) {
    const ssize_t put = is_socket ? send(fd, data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT)
                                  : write(fd, data.data(), data.size());
    if (put >= 0) {
      data.remove_prefix(put);
    } else if (is_socket && errno == ENOTSOCK) {
      is_socket = false;
    } else if (errno == EAGAIN) {
      RETURN_IF_ERROR(WaitFor(fd, POLLOUT, deadline));
    } else if (errno != EINTR) {
      return ErrnoError("write");
    }
  }
  return OkStatus();
}

Status WriteAllAt(int fd, std::string_view data, uint64_t offset) {
  while (!data.empty()) {
    const ssize_t put = pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return ErrnoError("write");
    data.remove_prefix(put);
    offset += put;
  }
  return OkStatus();
}

Status SendWithFd(int socket, std::string_view data, int passed) {
  const ssize_t put = SendMessage(socket, data.data(), data.size(), passed);
  if (put < 0) return ErrnoError("send a descriptor");
  return WriteAll(socket, data.substr(put));
}

StatusOr<size_t> ReceiveWithFd(int socket, std::span<char> buffer, Fd& passed, Deadline deadline) {
  RETURN_IF_ERROR(WaitFor(socket, POLLIN, deadline));
  int fd = -1;
  const ssize_t got = ReceiveMessage(socket, buffer.data(), buffer.size(), fd);
  if (got < 0) return ErrnoError("receive a descriptor");
  passed.Reset(fd);
  return static_cast<size_t>(got);
}

}  // namespace snapvm
