#include "vmm/channel/wire.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace snapvm::vmm {

Wire::Wire(Fd fd) : fd_(std::move(fd)) { status_ = SetUp(); }

Status Wire::SetUp() {
  struct stat info {};
  if (fstat(fd_.get(), &info) != 0 || fcntl(fd_.get(), F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoError("set up the channel");
  }
  is_socket_ = S_ISSOCK(info.st_mode);
  epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_.valid()) return ErrnoError("set up the channel");
  interrupt_.Reset(eventfd(0, EFD_CLOEXEC));
  epoll_event event{.events = EPOLLIN, .data = {.fd = interrupt_.get()}};
  if (!interrupt_.valid() ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, interrupt_.get(), &event) != 0) {
    return ErrnoError("set up the channel");
  }
  return Watch(EPOLL_CTL_ADD, false);
}

Status Wire::Watch(int operation, bool for_room) {
  watching_for_room_ = for_room;
  // Edge-triggered, because a port with no host reports a hang-up for as long as that lasts.
  epoll_event event{.events = EPOLLET | EPOLLIN | (for_room ? EPOLLOUT : 0U),
                    .data = {.fd = fd_.get()}};
  if (epoll_ctl(epoll_.get(), operation, fd_.get(), &event) == 0) return OkStatus();
  return ErrnoError("watch the channel");
}

void Wire::Flush() {
  constexpr size_t kOnePage = 4096;
  size_t sent = 0;
  size_t most = unsent_.size();
  while (sent < unsent_.size()) {
    const size_t size = std::min(most, unsent_.size() - sent);
    const ssize_t put = is_socket_ ? send(fd_.get(), &unsent_[sent], size, MSG_NOSIGNAL)
                                   : write(fd_.get(), &unsent_[sent], size);
    if (put > 0) {
      sent += put;
    } else if (put == 0 || errno == EAGAIN) {
      break;
    } else if (errno == ENOMEM || errno == ENOBUFS) {
      // The port wants contiguous memory for each write. The kernel always finds a single page.
      most = kOnePage;
    } else if (errno != EINTR) {
      // The peer has gone, as Read will report.
      sent = unsent_.size();
    }
  }
  unsent_.erase(0, sent);
  if (watching_for_room_ == unsent_.empty()) Watch(EPOLL_CTL_MOD, !unsent_.empty()).IgnoreError();
}

bool Wire::Wait() {
  epoll_event events[2];
  const int count = epoll_wait(epoll_.get(), events, 2, -1);
  if (count < 0) return errno == EINTR;
  return std::none_of(events, events + count,
                      [&](const epoll_event& event) { return event.data.fd == interrupt_.get(); });
}

StatusOr<std::string_view> Wire::Read(std::span<char> buffer) {
  while (true) {
    const ssize_t got = read(fd_.get(), buffer.data(), buffer.size());
    if (got > 0) return std::string_view(buffer.data(), got);
    if (got < 0 && errno == EAGAIN) return std::string_view();
    if (got == 0 || errno != EINTR) return absl::UnavailableError("the other end has gone");
  }
}

void Wire::HangUp() {
  hung_up_ = true;
  shutdown(fd_.get(), SHUT_RDWR);
  eventfd_write(interrupt_.get(), 1);
}

}  // namespace snapvm::vmm
