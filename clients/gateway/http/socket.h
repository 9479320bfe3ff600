// A client's socket, with or without TLS.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/mutex.h"

struct ssl_st;
struct ssl_ctx_st;

namespace snapvm::gateway {

// A server's certificate and key. Safe from any thread.
class TlsIdentity {
 public:
  static StatusOr<TlsIdentity> Load(const std::string& certificate_file,
                                    const std::string& key_file);

  // Whether the certificate is for this host name.
  bool Covers(const std::string& host) const;

 private:
  friend class Socket;
  std::shared_ptr<ssl_ctx_st> context_;
};

// One thread may read while another writes.
class Socket {
 public:
  // `fd` does not block. With `tls`, the first Read makes the handshake.
  static StatusOr<std::unique_ptr<Socket>> Create(Fd fd, const std::optional<TlsIdentity>& tls);

  int fd() const { return fd_.get(); }

  // At least one byte, or 0 at the end of the input.
  StatusOr<size_t> Read(std::span<char> buffer, Deadline deadline);

  // Fails if the peer takes nothing for `patience`.
  Status Write(std::string_view data, Duration patience);

  // Tells the peer that no more will come.
  void CloseWrite();

  // Ends the calls in progress, and later ones. Safe from any thread.
  void Shutdown() const;

 private:
  using Session = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;

  Socket(Fd fd, Session tls) : fd_(std::move(fd)), secure_(tls != nullptr), tls_(std::move(tls)) {}

  // Repeats SSL_read or SSL_write until it has moved some bytes.
  StatusOr<size_t> Drive(const std::function<int(ssl_st*)>& operation, Deadline deadline);

  const Fd fd_;
  const bool secure_;
  Mutex mutex_;
  Session tls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::gateway
