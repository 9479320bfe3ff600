#include "server/proxy/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <mutex>
#include <utility>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "server/core/openssl.h"

namespace snapvm::server::proxy {
namespace {

// A replay sets its guest's clock back, perhaps to before this installation was made.
constexpr char kValidFrom[] = "20000101000000Z";
constexpr int kValidDays = 30 * 365;
constexpr size_t kMaxCommonNameBytes = 64;
constexpr std::string_view kOnlyHttp11 = "\x08http/1.1";

using Extensions = std::vector<std::pair<int, std::string>>;

Status Failed(std::string_view action) {
  return absl::InternalError(Cat("cannot ", action, ": ", TlsFailure()));
}

Owned<EVP_PKEY> NewKey() { return {EVP_EC_gen("P-256"), EVP_PKEY_free}; }

// With no `issuer`, it signs itself.
StatusOr<Owned<X509>> Issue(const std::string& name, EVP_PKEY* key, const Extensions& extensions,
                            X509* issuer, EVP_PKEY* issuer_key) {
  Owned<X509> owned(X509_new(), X509_free);
  X509* const made = owned.get();
  if (made == nullptr || key == nullptr) return Failed("make a certificate");
  if (issuer == nullptr) issuer = made;
  const Owned<BIGNUM> serial(BN_new(), BN_free);
  bool ok = serial != nullptr &&
            BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
            BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr &&
            X509_set_version(made, X509_VERSION_3) == 1 && X509_set_pubkey(made, key) == 1 &&
            ASN1_TIME_set_string_X509(X509_getm_notBefore(made), kValidFrom) == 1 &&
            X509_time_adj_ex(X509_getm_notAfter(made), kValidDays, 0, nullptr) != nullptr &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                       reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                       0) == 1 &&
            X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1;
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
    ok = ok && extension != nullptr && X509_add_ext(made, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(made, issuer_key, EVP_sha256()) <= 0) return Failed("make a certificate");
  return owned;
}

// `key` may be null.
StatusOr<std::string> Pem(X509* certificate, EVP_PKEY* key) {
  const Owned<BIO> pem(BIO_new(BIO_s_mem()), BIO_free_all);
  if (pem == nullptr || PEM_write_bio_X509(pem.get(), certificate) != 1 ||
      (key != nullptr &&
       PEM_write_bio_PrivateKey(pem.get(), key, nullptr, nullptr, 0, nullptr, nullptr) != 1)) {
    return Failed("write a certificate");
  }
  char* text = nullptr;
  const long size = BIO_get_mem_data(pem.get(), &text);
  return std::string(text, size);
}

StatusOr<std::string> NewAuthority() {
  const Owned<EVP_PKEY> key = NewKey();
  ASSIGN_OR_RETURN(const Owned<X509> certificate,
                   Issue("snapvm " + Hex(RandomBytes(8)), key.get(),
                         {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                          {NID_key_usage, "critical,keyCertSign,cRLSign"},
                          {NID_subject_key_identifier, "hash"}},
                         nullptr, key.get()));
  return Pem(certificate.get(), key.get());
}

const unsigned char* OfferPending() {
  return reinterpret_cast<const unsigned char*>(kOnlyHttp11.data());
}

int ChooseHttp11(SSL* /*session*/, const unsigned char** chosen, unsigned char* size,
                 const unsigned char* offered, unsigned offered_size, void* /*data*/) {
  for (std::string_view rest(reinterpret_cast<const char*>(offered), offered_size);
       !rest.empty();) {
    const std::string_view name = rest.substr(1, static_cast<uint8_t>(rest[0]));
    if (name == "http/1.1" || name == "http/1.0") {
      *chosen = reinterpret_cast<const unsigned char*>(name.data());
      *size = name.size();
      return SSL_TLSEXT_ERR_OK;
    }
    rest.remove_prefix(1 + name.size());
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

// The host's openssl.cnf may allow less than this, but not more.
StatusOr<Owned<SSL_CTX>> NewContext(const SSL_METHOD* method) {
  Owned<SSL_CTX> context(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX* const made = context.get();
  if (made == nullptr) return Failed("set up TLS");
  if (SSL_CTX_get_min_proto_version(made) < TLS1_2_VERSION)
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
  SSL_CTX_set_security_level(made, std::max(2, SSL_CTX_get_security_level(made)));
  // HTTP's own framing tells a message that was cut short.
  SSL_CTX_set_options(made,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(made, 0);
  SSL_CTX_set_read_ahead(made, 1);
  return context;
}

Status Trust(const std::string& path, SSL_CTX* context) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path, 16 * kMiB));
  const auto bad = [&](std::string_view fault) {
    return absl::InvalidArgumentError(Cat(Quoted(path), " ", fault));
  };
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return bad("is saved as UTF-16; save it as UTF-8");
  }
  const Owned<BIO> pem = PemReader(text);
  int count = 0;
  for (; const Owned<X509> each = ReadCertificate(pem); ++count) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), each.get()) != 1)
      return Failed("trust it");
  }
  const bool ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!ended) return bad(Cat("is damaged at its certificate ", count + 1));
  return count > 0 ? OkStatus() : bad("has no line -----BEGIN CERTIFICATE-----; give it as PEM");
}

class OpenSslTls final : public Tls {
 public:
  Status Load(const std::string& home, const std::vector<std::string>& trusted_files) {
    ASSIGN_OR_RETURN(file_text_, LoadKeyFile(home, kAuthorityFile, NewAuthority));
    authority_ = ReadCertificate(PemReader(file_text_));
    authority_key_ = ReadPrivateKey(PemReader(file_text_));
    if (!authority_ || !authority_key_ || X509_check_ca(authority_.get()) == 0 ||
        X509_check_private_key(authority_.get(), authority_key_.get()) != 1) {
      return BadKeyFile(home, kAuthorityFile, "is not an authority's certificate with its key");
    }
    if (X509_cmp_current_time(X509_get0_notAfter(authority_.get())) <= 0) {
      return BadKeyFile(home, kAuthorityFile, "has expired");
    }
    ASSIGN_OR_RETURN(certificate_, Pem(authority_.get(), nullptr));

    ASSIGN_OR_RETURN(guests_, NewContext(TLS_server_method()));
    SSL_CTX_set_alpn_select_cb(guests_.get(), ChooseHttp11, nullptr);

    ASSIGN_OR_RETURN(servers_, NewContext(TLS_client_method()));
    SSL_CTX_set_verify(servers_.get(), SSL_VERIFY_PEER, nullptr);
    if (SSL_CTX_set_cipher_list(servers_.get(), "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!aNULL") !=
            1 ||
        SSL_CTX_set_alpn_protos(servers_.get(), OfferPending(), kOnlyHttp11.size()) != 0) {
      return Failed("set up TLS");
    }
    for (const std::string& path : trusted_files) {
      RETURN_IF_ERROR(Annotate(Trust(path, servers_.get()), "--trust-ca"));
    }
    return OkStatus();
  }

  const std::string& certificate() const override { return certificate_; }
  const std::string& key_file_text() const override { return file_text_; }

  StatusOr<TlsSession> TowardsGuest(const std::string& host) const override {
    ASSIGN_OR_RETURN(const Owned<X509> certificate,
                     Issue(host.substr(0, kMaxCommonNameBytes), leaf_key_.get(),
                           {{NID_basic_constraints, "critical,CA:FALSE"},
                            {NID_key_usage, "critical,digitalSignature"},
                            {NID_ext_key_usage, "serverAuth"},
                            {NID_subject_alt_name, "DNS:" + host},
                            {NID_authority_key_identifier, "keyid,issuer"}},
                           authority_.get(), authority_key_.get()));
    TlsSession session(SSL_new(guests_.get()), SSL_free);
    if (session == nullptr ||
        SSL_use_cert_and_key(session.get(), certificate.get(), leaf_key_.get(), nullptr, 1) != 1) {
      return Failed("set up TLS");
    }
    SSL_set_accept_state(session.get());
    return session;
  }

  StatusOr<TlsSession> TowardsServer(const std::string& host) const override {
    // Reading the host's authorities takes longer than all the rest of a daemon's start.
    std::call_once(host_trusted_, [this] { SSL_CTX_set_default_verify_paths(servers_.get()); });
    TlsSession session(SSL_new(servers_.get()), SSL_free);
    if (session == nullptr || SSL_set_tlsext_host_name(session.get(), host.c_str()) != 1 ||
        SSL_set1_host(session.get(), host.c_str()) != 1) {
      return Failed("set up TLS");
    }
    SSL_set_hostflags(session.get(),
                      X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(session.get());
    return session;
  }

 private:
  std::string file_text_;
  std::string certificate_;
  Owned<X509> authority_{nullptr, X509_free};
  Owned<EVP_PKEY> authority_key_{nullptr, EVP_PKEY_free};
  const Owned<EVP_PKEY> leaf_key_ = NewKey();
  Owned<SSL_CTX> guests_{nullptr, SSL_CTX_free};
  Owned<SSL_CTX> servers_{nullptr, SSL_CTX_free};
  mutable std::once_flag host_trusted_;
};

}  // namespace

StatusOr<std::shared_ptr<const Tls>> Tls::Open(const std::string& home,
                                               const std::vector<std::string>& trusted_files) {
  auto tls = std::make_shared<OpenSslTls>();
  RETURN_IF_ERROR(tls->Load(home, trusted_files));
  return tls;
}

std::string TlsFailure() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection was closed";
}

}  // namespace snapvm::server::proxy
