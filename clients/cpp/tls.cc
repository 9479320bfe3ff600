#include "clients/cpp/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::sdk {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

constexpr size_t kMaxCaFileBytes = 16 * kMiB;
constexpr unsigned char kHttp2[] = {2, 'h', '2'};

std::string Drain(BIO* memory) {
  std::string bytes(BIO_ctrl_pending(memory), '\0');
  BIO_read(memory, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

Status Trust(SSL_CTX* context, const std::string& ca_file) {
  if (ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context);
    return OkStatus();
  }
  const StatusOr<std::string> text = ReadFile(ca_file, kMaxCaFileBytes);
  if (!text.ok()) return Annotate(text.status(), "the CA file");
  const Owned<BIO> reader(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())),
                          BIO_free_all);
  size_t count = 0;
  while (X509* read = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr)) {
    count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), read);
    X509_free(read);
  }
  ERR_clear_error();  // The end of the file.
  if (count > 0) return OkStatus();
  return absl::InvalidArgumentError(
      Cat("the CA file ", Quoted(ca_file), " holds no certificate; give one in the PEM format"));
}

// Through memory, so that the deadline holds and no write raises SIGPIPE. False if TLS gave up.
StatusOr<bool> ShakeHands(SSL* tls, int socket, Deadline deadline) {
  SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  std::array<char, 16 * kKiB> buffer{};
  while (true) {
    const int error = SSL_get_error(tls, SSL_connect(tls));
    const Status sent = WriteAll(socket, Drain(SSL_get_wbio(tls)), deadline);
    if (error != SSL_ERROR_WANT_READ) return error == SSL_ERROR_NONE;
    RETURN_IF_ERROR(sent);
    ASSIGN_OR_RETURN(const size_t size, ReadSome(socket, buffer, deadline));
    if (size == 0) return absl::UnavailableError("it hung up");
    BIO_write(SSL_get_rbio(tls), buffer.data(), static_cast<int>(size));
  }
}

Status VerificationError(long cause, const HostPort& name, const std::string& ca_file) {
  const auto refuse = [&](const std::string& why) {
    return absl::FailedPreconditionError(Cat("the certificate of ", name.ToString(), " ", why));
  };
  switch (cause) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return refuse(Cat("is not for the name ", Quoted(name.host),
                        "; use a name that it lists, or give snapvmd one that lists this"));
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return refuse("has expired; give snapvmd a new one");
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return refuse("is not valid yet; check both hosts' clocks");
    default:
      return refuse(Cat("is not vouched for by ",
                        ca_file.empty() ? "this system's authorities" : Quoted(ca_file), " (",
                        X509_verify_cert_error_string(cause),
                        "); set SNAPVM_CA_FILE to the certificate of its authority"));
  }
}

}  // namespace

StatusOr<std::string> FindCertificateAuthority(const Fd& socket, const HostPort& name,
                                               const std::string& ca_file, Deadline deadline) {
  ERR_clear_error();
  const absl::Cleanup forget_errors = ERR_clear_error;
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("cannot set up OpenSSL; check its configuration");
  RETURN_IF_ERROR(Trust(context.get(), ca_file));
  const Owned<SSL> tls(SSL_new(context.get()), SSL_free);
  SSL_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_alpn_protos(tls.get(), kHttp2, sizeof kHttp2);
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls.get()), name.host.c_str()) != 1) {
    SNAPVM_CHECK(SSL_set1_host(tls.get(), name.host.c_str()) == 1);
    SSL_set_tlsext_host_name(tls.get(), name.host.c_str());
  }

  const StatusOr<bool> shaken = ShakeHands(tls.get(), socket.get(), deadline);
  if (const long cause = SSL_get_verify_result(tls.get()); cause != X509_V_OK) {
    return VerificationError(cause, name, ca_file);
  }
  const STACK_OF(X509)* chain = SSL_get0_verified_chain(tls.get());
  if (!shaken.value_or(false) || chain == nullptr) {
    const std::string message =
        Cat(name.ToString(), " did not answer in TLS, and calls are never sent in clear; give the ",
            "address that snapvmd has as --listen");
    // A daemon that is stopping may hang up too.
    return shaken.ok() ? absl::FailedPreconditionError(message)
                       : Error(v1::DAEMON_UNAVAILABLE, message);
  }
  const Owned<BIO> pem(BIO_new(BIO_s_mem()), BIO_free_all);
  PEM_write_bio_X509(pem.get(), sk_X509_value(chain, sk_X509_num(chain) - 1));
  return Drain(pem.get());
}

}  // namespace snapvm::sdk
