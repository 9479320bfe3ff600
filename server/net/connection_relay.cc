// Connection: passing bytes between the guest and the server.

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "server/net/address.h"
#include "server/net/connection.h"

namespace snapvm::server::net {
namespace {

// How long the record of an opening waits to learn the protocol.
constexpr std::chrono::milliseconds kAnnounceDelay(500);
constexpr size_t kScreenedAtOnceBytes = 64 << 10;

v1::Connection::Protocol OnRecord(HostFilter::Protocol protocol) {
  if (protocol == HostFilter::Protocol::kTls) return v1::Connection::TLS;
  return protocol == HostFilter::Protocol::kHttp ? v1::Connection::HTTP : v1::Connection::TCP;
}

}  // namespace

void Connection::StartRelaying(Deadline now) {
  phase_ = Phase::kRelaying;
  timer_ = now + kAnnounceDelay;
  filter_ = inspected() ? MakePassThroughFilter()
                        : MakeHostFilter(destination_.port,
                                         [this](std::string_view host) { return CheckHost(host); });
  guest_.Accept();
}

void Connection::Relay(Deadline now) {
  if (const Status objection = PassToServer(); !objection.ok()) {
    return Refuse(Refusal(absl::IsPermissionDenied(objection) ? v1::Connection::WRONG_NAME
                                                              : v1::Connection::MALFORMED,
                          Cat(objection.message())));
  }
  if (inspection_ != nullptr && guest_.guest_finished()) inspection_->NoteGuestFinished();
  if ((ready_ & ~POLLOUT) != 0) PassToGuest();
  guest_.Flush(now);
  if (now >= timer_) Announce();

  // One that has closed its socket resets at any last word of the server's, which is no news.
  if (guest_.broken()) return Cut(guest_.guest_finished() ? "" : "the guest broke it off");
  // What the server sent before it failed may say why.
  if (server_failed_ && server_finished_ && guest_.delivered()) {
    return Cut("the server broke it off");
  }
  if (guest_.closed() && server_told_of_end_) Cut("");
}

Status Connection::PassToServer() {
  ByteQueue& received = guest_.received();
  while (!server_failed_ && (!to_server_.empty() || !received.empty())) {
    if (to_server_.empty()) {
      const std::string_view piece = received.view().substr(0, kScreenedAtOnceBytes);
      Status screened = filter_->FromGuest(piece, to_server_);
      record_.set_protocol(OnRecord(filter_->protocol()));
      if (!screened.ok()) return screened;
      received.Drop(piece.size());
      continue;
    }
    Announce();
    const ssize_t sent = send(server_.get(), to_server_.data(), to_server_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return OkStatus();
    server_failed_ = sent < 0;
    to_server_.erase(0, server_failed_ ? to_server_.size() : sent);
    if (sent > 0) record_.set_sent_bytes(record_.sent_bytes() + sent);
  }
  if (guest_.guest_finished() && !server_failed_ && !std::exchange(server_told_of_end_, true)) {
    shutdown(server_.get(), SHUT_WR);
  }
  return OkStatus();
}

void Connection::PassToGuest() {
  const size_t room = guest_.room();
  if (server_finished_ || room == 0) return;
  std::string& buffer = shared_.scratch;
  if (buffer.size() < room) buffer.resize(room);
  const ssize_t got = recv(server_.get(), buffer.data(), room, 0);
  if (got < 0 && errno == EAGAIN) return;
  if (got <= 0) {
    server_finished_ = true;
    server_failed_ = server_failed_ || got < 0;
    if (server_failed_) return to_server_.clear();
    return guest_.Finish();
  }
  Announce();
  const std::string_view data(buffer.data(), got);
  filter_->FromServer(data);
  guest_.Send(data);
  record_.set_received_bytes(record_.received_bytes() + got);
}

Status Connection::CheckHost(std::string_view host) {
  const std::optional<std::string> name = CanonicalName(host);
  if (name == destination_.host) return OkStatus();
  // A rule on an address grants the server, but not the names on it that the policy keeps out.
  if (CanonicalAddress(destination_.host)) {
    if (host.empty() || host == destination_.host) return OkStatus();
    const ConnectionPolicy& policy = *shared_.deps.policy;
    if (name && policy.Judge({*name, destination_.port}).action == v1::ACTION_ALLOW) {
      claimed_name_ = *name;
      return OkStatus();
    }
  }
  const char* field =
      filter_->protocol() == HostFilter::Protocol::kTls ? "TLS server name" : "host";
  return absl::PermissionDeniedError(host.empty()
                                         ? Cat("it gave the server no ", field)
                                         : Cat("it asked for the ", field, " ", Quoted(host)));
}

}  // namespace snapvm::server::net
