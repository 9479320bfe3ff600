#include "audit/keys.h"

#include <sodium.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace snapvm::audit {
namespace {

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* Buffer(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string SignedMessage(Purpose purpose, const Hash& hash) {
  return Cat(purpose == Purpose::kEntry ? "snapvm entry 1\n" : "snapvm bundle 1\n", hash.bytes());
}

}  // namespace

Signer::Signer(std::string_view seed) : key_(kKeyBytes, '\0') {
  SNAPVM_CHECK(sodium_init() >= 0 && seed.size() == kKeyBytes);
  crypto_sign_ed25519_seed_keypair(Buffer(key_), secret_.data(), Bytes(seed));
}

Signer::~Signer() { sodium_memzero(secret_.data(), secret_.size()); }

std::string Signer::Sign(Purpose purpose, const Hash& hash) const {
  const std::string statement = SignedMessage(purpose, hash);
  std::string signature(kSignatureBytes, '\0');
  crypto_sign_ed25519_detached(Buffer(signature), nullptr, Bytes(statement), statement.size(),
                               secret_.data());
  return signature;
}

bool IsSigned(std::string_view key, Purpose purpose, const Hash& hash, std::string_view signature) {
  const std::string statement = SignedMessage(purpose, hash);
  return key.size() == kKeyBytes && signature.size() == kSignatureBytes &&
         crypto_sign_ed25519_verify_detached(Bytes(signature), Bytes(statement), statement.size(),
                                             Bytes(key)) == 0;
}

std::optional<std::string> ParseHex256(std::string_view text) {
  const absl::string_view digits =
      absl::StripAsciiWhitespace(absl::StripPrefix(ToAbsl(text), "\xEF\xBB\xBF"));
  if (digits.size() != 2 * kKeyBytes || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return std::nullopt;
  }
  return absl::HexStringToBytes(digits);
}

}  // namespace snapvm::audit
