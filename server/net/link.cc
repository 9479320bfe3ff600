#include "server/net/link.h"

#include <net/ethernet.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

namespace snapvm::server::net {
namespace {

constexpr size_t kMaxFrameBytes = ETH_HLEN + UINT16_MAX;
constexpr size_t kMaxWaitingFrames = 2048;
constexpr int kSocketBytes = 512 << 10;

}  // namespace

Link::Link(Fd socket) : socket_(std::move(socket)) {
  // The host may grant less, which only costs speed.
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &kSocketBytes, sizeof kSocketBytes);
}

std::optional<std::string_view> Link::Receive() {
  frame_.resize(kMaxFrameBytes);
  const ssize_t got = recv(socket_.get(), frame_.data(), frame_.size(), MSG_DONTWAIT);
  if (got > 0) return std::string_view(frame_.data(), got);
  // An empty message reads like the end, but a guest can have one sent.
  pollfd entry{socket_.get(), POLLRDHUP, 0};
  if (got == 0 ? poll(&entry, 1, 0) > 0 : errno != EAGAIN) lost_ = true;
  return std::nullopt;
}

bool Link::TrySend(std::string_view headers, std::string_view data) {
  if (full_) return false;
  iovec parts[] = {{const_cast<char*>(headers.data()), headers.size()},
                   {const_cast<char*>(data.data()), data.size()}};
  const msghdr message{.msg_iov = parts, .msg_iovlen = 2};
  // Any other error loses the frame, as a wire may.
  full_ = sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EAGAIN;
  return !full_;
}

void Link::Send(std::string frame) {
  if (!TrySend(frame, {}) && waiting_.size() < kMaxWaitingFrames) {
    waiting_.push_back(std::move(frame));
  }
}

void Link::Flush() {
  full_ = false;
  while (!waiting_.empty() && TrySend(waiting_.front(), {})) waiting_.pop_front();
}

pollfd Link::wanted() const {
  return {socket_.get(), static_cast<short>(POLLIN | (full_ ? POLLOUT : 0)), 0};
}

}  // namespace snapvm::server::net
