// The three kinds of secret that a scoped token has, as text. No I/O.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <variant>

#include "base/status.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm::server {

inline constexpr size_t kScopedTagBytes = 32;

// "snapvm_scoped_", and then `claims` and `tag` in base64url.
struct SealedSecret {
  // A v1::Token with the maker's name, the scope, and any expiry of its own.
  std::string claims;
  std::string tag;
};

// "snapvm_public_" and a session's id.
struct PublicSecret {
  std::string session_id;
};

// The last is "snapvm_signed_" and the message in base64url.
using ScopedSecret = std::variant<SealedSecret, PublicSecret, v1::FileSignature>;

// Whether it begins as one of them does.
bool IsScopedSecret(std::string_view secret);

// TOKEN_INVALID if it is malformed. It says nothing of whether it is authentic.
StatusOr<ScopedSecret> ParseScopedSecret(std::string_view secret);

std::string FormatSecret(const SealedSecret& secret);
std::string FormatSecret(const PublicSecret& secret);

// What any secret that is not authentic gets.
Status UnknownToken();
Status InvalidSignature();

}  // namespace snapvm::server
