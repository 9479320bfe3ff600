#include "clients/gateway/http/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::gateway {
namespace {

constexpr size_t kWritePieceBytes = 64 * kKiB;

std::string TakeTlsError() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(code) == ERR_LIB_PEM && ERR_GET_REASON(code) == PEM_R_NO_START_LINE) {
    return "it has no such -----BEGIN line that ends in LF or CRLF";
  }
  const char* reason =
      ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection broke";
}

}  // namespace

StatusOr<TlsIdentity> TlsIdentity::Load(const std::string& certificate_file,
                                        const std::string& key_file) {
  TlsIdentity identity;
  identity.context_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = identity.context_.get();
  if (context == nullptr) return absl::InternalError(Cat("cannot set up TLS: ", TakeTlsError()));
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // HTTP's own framing shows whether a request was cut short.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  // Or OpenSSL would ask the terminal for a passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str()) != 1) {
    return absl::InvalidArgumentError(
        Cat("cannot use ", Quoted(certificate_file), " as a PEM certificate: ", TakeTlsError()));
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return absl::InvalidArgumentError(
        Cat("cannot use ", Quoted(key_file),
            " as the certificate's PEM key, with no passphrase: ", TakeTlsError()));
  }
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) <= 0) {
    return absl::InvalidArgumentError(
        Cat("the certificate in ", Quoted(certificate_file), " has expired"));
  }
  return identity;
}

bool TlsIdentity::Covers(const std::string& host) const {
  // To OpenSSL, a leading dot stands for any subdomain.
  return !host.starts_with('.') && X509_check_host(SSL_CTX_get0_certificate(context_.get()),
                                                   host.data(), host.size(), 0, nullptr) == 1;
}

StatusOr<std::unique_ptr<Socket>> Socket::Create(Fd fd, const std::optional<TlsIdentity>& tls) {
  Session session(tls ? SSL_new(tls->context_.get()) : nullptr, SSL_free);
  if (tls) {
    if (!session || SSL_set_fd(session.get(), fd.get()) != 1) {
      return absl::ResourceExhaustedError(Cat("cannot begin TLS: ", TakeTlsError()));
    }
    SSL_set_accept_state(session.get());
  }
  return std::unique_ptr<Socket>(new Socket(std::move(fd), std::move(session)));
}

StatusOr<size_t> Socket::Read(std::span<char> buffer, Deadline deadline) {
  if (!secure_) return ReadSome(fd(), buffer, deadline);
  return Drive([&](SSL* tls) { return SSL_read(tls, buffer.data(), buffer.size()); }, deadline);
}

Status Socket::Write(std::string_view data, Duration patience) {
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, kWritePieceBytes);
    size_t written = piece.size();
    if (secure_) {
      const auto write = [&](SSL* tls) { return SSL_write(tls, piece.data(), piece.size()); };
      ASSIGN_OR_RETURN(written, Drive(write, After(patience)));
      if (written == 0) return absl::CancelledError("the client went away");
    } else {
      RETURN_IF_ERROR(WriteAll(fd(), piece, After(patience)));
    }
    data.remove_prefix(written);
  }
  return OkStatus();
}

void Socket::CloseWrite() {
  if (secure_) {
    const MutexLock lock(mutex_);
    SSL_shutdown(tls_.get());
  }
  shutdown(fd(), SHUT_WR);
}

void Socket::Shutdown() const { shutdown(fd(), SHUT_RDWR); }

StatusOr<size_t> Socket::Drive(const std::function<int(SSL*)>& operation, Deadline deadline) {
  while (true) {
    MutexLock lock(mutex_);
    ERR_clear_error();
    const int moved = operation(tls_.get());
    if (moved > 0) return moved;
    const int error = SSL_get_error(tls_.get(), moved);
    lock.unlock();
    if (error == SSL_ERROR_ZERO_RETURN) return 0;
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
      return absl::CancelledError(Cat("TLS failed: ", TakeTlsError()));
    }
    RETURN_IF_ERROR(WaitFor(fd(), error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline));
  }
}

}  // namespace snapvm::gateway
