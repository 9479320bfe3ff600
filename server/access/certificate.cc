#include "server/access/certificate.h"

#include <openssl/err.h>

#include <ctime>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "server/core/openssl.h"

namespace snapvm::server {
namespace {

std::string Day(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::StrFormat("%04d-%02d-%02d", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

}  // namespace

StatusOr<std::string> CheckCertificate(const std::string& chain, const std::string& key) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const Owned<X509> certificate = ReadCertificate(PemReader(chain));
  if (!certificate) return absl::InvalidArgumentError("--tls-cert holds no certificate");
  const Owned<EVP_PKEY> private_key = ReadPrivateKey(PemReader(key));
  if (!private_key) {
    return absl::InvalidArgumentError(key.find("ENCRYPTED") != std::string::npos
                                          ? "the key in --tls-key needs a passphrase"
                                          : "--tls-key holds no private key");
  }
  if (X509_check_private_key(certificate.get(), private_key.get()) != 1) {
    return absl::InvalidArgumentError("--tls-key is not the key of --tls-cert's first certificate");
  }
  const ASN1_TIME* start = X509_get0_notBefore(certificate.get());
  const ASN1_TIME* end = X509_get0_notAfter(certificate.get());
  if (X509_cmp_current_time(start) > 0) {
    return absl::InvalidArgumentError(Cat("the TLS certificate is not valid before ", Day(start)));
  }
  if (X509_cmp_current_time(end) <= 0) {
    return absl::InvalidArgumentError(Cat("the TLS certificate expired on ", Day(end)));
  }
  return Day(end);
}

}  // namespace snapvm::server
