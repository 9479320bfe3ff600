#include "server/proxy/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>

#include "server/net/address.h"

namespace snapvm::server::proxy {

void Poller::Wake() const { eventfd_write(event_.get(), 1); }

void Poller::Stop() {
  stopped_ = true;
  Wake();
}

Status Poller::Check() const {
  return stopped_ ? absl::AbortedError("its connection was ended") : OkStatus();
}

Status Poller::Wait(std::vector<pollfd>& wanted, Deadline deadline) const {
  RETURN_IF_ERROR(Check());
  if (Clock::now() >= deadline) return absl::DeadlineExceededError("it took too long");
  wanted.push_back({event_.get(), POLLIN, 0});
  poll(wanted.data(), wanted.size(), net::MillisecondsUntil(deadline));
  if (eventfd_t count = 0; wanted.back().revents != 0) eventfd_read(event_.get(), &count);
  wanted.pop_back();
  return Check();
}

Status Stream::Secure(TlsSession session, const Poller& poller, Deadline deadline) {
  tls_ = std::move(session);
  if (SSL_set_fd(tls_.get(), socket()) != 1) return absl::InternalError(TlsFailure());
  // After a stop it reads once more, since a peer that leaves may have sent an alert that says why.
  Status waited;
  while (true) {
    ERR_clear_error();
    const int result = SSL_do_handshake(tls_.get());
    if (result == 1) return waited;
    const int error = SSL_get_error(tls_.get(), result);
    if (error == SSL_ERROR_SSL) {
      const long verdict = SSL_get_verify_result(tls_.get());
      return absl::PermissionDeniedError(
          verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : TlsFailure());
    }
    RETURN_IF_ERROR(waited);
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
      return absl::UnavailableError(TlsFailure());
    }
    const short event = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    waited = poller.Wait({{socket(), event, 0}}, deadline);
  }
}

bool Stream::Pump() {
  bool moved = false;
  while (!unsent_.empty() && Send()) moved = true;
  while (!ended_ && received_.size() < kQueueBytes && Receive()) moved = true;
  return moved;
}

pollfd Stream::wanted() const {
  short events = unsent_.empty() ? 0 : POLLOUT;
  if (!ended_ && received_.size() < kQueueBytes) events |= reader_must_write_ ? POLLOUT : POLLIN;
  return {events != 0 ? socket() : -1, events, 0};
}

void Stream::Queue(std::string_view bytes) {
  if (!write_closed_) unsent_.Append(bytes);
}

void Stream::Finish() {
  if (secure() && !write_closed_ && !reset_ && SSL_is_init_finished(tls_.get()) == 1)
    SSL_shutdown(tls_.get());
  shutdown(socket(), SHUT_WR);
}

bool Stream::Send() {
  const std::string_view bytes = unsent_.view();
  size_t sent = 0;
  if (secure()) {
    ERR_clear_error();
    if (SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &sent) != 1 &&
        SSL_get_error(tls_.get(), 0) == SSL_ERROR_WANT_WRITE) {
      return false;
    }
  } else if (const ssize_t result = send(socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
             result >= 0) {
    sent = result;
  } else if (errno == EAGAIN) {
    return false;
  }
  write_closed_ = sent == 0;
  unsent_.Drop(write_closed_ ? bytes.size() : sent);
  return true;
}

bool Stream::Receive() {
  char buffer[32 << 10];
  size_t got = 0;
  if (secure()) {
    ERR_clear_error();
    const int error =
        SSL_get_error(tls_.get(), SSL_read_ex(tls_.get(), buffer, sizeof buffer, &got));
    reader_must_write_ = error == SSL_ERROR_WANT_WRITE;
    if (error == SSL_ERROR_WANT_READ || reader_must_write_) return false;
    reset_ = error != SSL_ERROR_NONE && error != SSL_ERROR_ZERO_RETURN;
  } else {
    const ssize_t result = recv(socket(), buffer, sizeof buffer, 0);
    if (result < 0 && errno == EAGAIN) return false;
    reset_ = result < 0;
    got = reset_ ? 0 : result;
  }
  ended_ = got == 0;
  received_.Append({buffer, got});
  return true;
}

}  // namespace snapvm::server::proxy
