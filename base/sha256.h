// SHA-256 of bytes in memory. A user links libcrypto.
#pragma once

#include <openssl/sha.h>

#include <string>
#include <string_view>

#include "base/text.h"

namespace snapvm {

inline std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

inline std::string Sha256Hex(std::string_view data) { return Hex(Sha256(data)); }

}  // namespace snapvm
