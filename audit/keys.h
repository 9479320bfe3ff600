// Ed25519 keys and signatures. A public key is passed as its 32 bytes.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "storage/object.h"

namespace snapvm::audit {

// BLAKE2b-256, as for pages.
using Hash = storage::ObjectId;

inline constexpr size_t kKeyBytes = 32;
inline constexpr size_t kSignatureBytes = 64;

// What a signature is for. One made for one purpose is good for no other.
enum class Purpose { kEntry, kBundle };

// A private key. Thread-safe.
class Signer {
 public:
  // `seed` is kKeyBytes long.
  explicit Signer(std::string_view seed);
  Signer(const Signer&) = delete;
  Signer& operator=(const Signer&) = delete;
  ~Signer();

  const std::string& key() const { return key_; }
  std::string Sign(Purpose purpose, const Hash& hash) const;

 private:
  std::string key_;
  std::array<unsigned char, 2 * kKeyBytes> secret_{};
};

// False too if `key` or `signature` is malformed.
bool IsSigned(std::string_view key, Purpose purpose, const Hash& hash, std::string_view signature);

// Reads a key, a seed or a hash: 64 hexadecimal digits, in either case, with any space around them
// and perhaps a byte order mark.
std::optional<std::string> ParseHex256(std::string_view text);

}  // namespace snapvm::audit
