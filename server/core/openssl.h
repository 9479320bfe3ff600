// Owning OpenSSL's objects, and reading them from PEM.
#pragma once

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>
#include <string>

namespace snapvm::server {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// `text` must outlive it.
inline Owned<BIO> PemReader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

// In place of OpenSSL's own, which would ask on the terminal.
inline int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

// Each gives the next one of its kind, or null.
inline Owned<X509> ReadCertificate(const Owned<BIO>& pem) {
  return {PEM_read_bio_X509(pem.get(), nullptr, NoPassphrase, nullptr), X509_free};
}
inline Owned<EVP_PKEY> ReadPrivateKey(const Owned<BIO>& pem) {
  return {PEM_read_bio_PrivateKey(pem.get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free};
}

}  // namespace snapvm::server
