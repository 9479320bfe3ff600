#include "server/access/scoped_secret.h"

#include <algorithm>
#include <optional>

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "server/core/validation.h"
#include "snapshot/catalog.h"

namespace snapvm::server {
namespace {

constexpr std::string_view kSealedPrefix = "snapvm_scoped_";
constexpr std::string_view kPublicPrefix = "snapvm_public_";
constexpr std::string_view kSignedPrefix = "snapvm_signed_";

// Room for a signature of the longest path.
constexpr size_t kMaxEncodedBytes = 6 * kKiB;
constexpr size_t kSignatureDigestBytes = 32;
constexpr size_t kMaxSignedUserBytes = 256;

// Abseil also takes spaces, padding and stray bits, which would give a secret many spellings.
std::optional<std::string> DecodeBase64Url(std::string_view text) {
  std::string bytes;
  if (text.size() > kMaxEncodedBytes || !absl::WebSafeBase64Unescape(ToAbsl(text), &bytes) ||
      absl::WebSafeBase64Escape(bytes) != text) {
    return std::nullopt;
  }
  return bytes;
}

StatusOr<ScopedSecret> ParseSignature(std::string_view text) {
  const std::optional<std::string> bytes = DecodeBase64Url(text);
  v1::FileSignature signature;
  // With a colon in the user, one signed text could be read as two different requests.
  if (!bytes || !signature.ParseFromString(*bytes) ||
      signature.digest().size() != kSignatureDigestBytes ||
      signature.path().size() > kMaxPathBytes || signature.user().size() > kMaxSignedUserBytes ||
      signature.user().find(':') != std::string::npos) {
    return InvalidSignature();
  }
  signature.DiscardUnknownFields();
  return ScopedSecret(std::move(signature));
}

}  // namespace

bool IsScopedSecret(std::string_view secret) {
  return secret.starts_with(kSealedPrefix) || secret.starts_with(kPublicPrefix) ||
         secret.starts_with(kSignedPrefix);
}

StatusOr<ScopedSecret> ParseScopedSecret(std::string_view secret) {
  if (secret.starts_with(kSignedPrefix)) return ParseSignature(secret.substr(kSignedPrefix.size()));
  if (secret.starts_with(kPublicPrefix)) {
    const std::string_view id = secret.substr(kPublicPrefix.size());
    if (id.size() != snapshot::kIdDigits ||
        id.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
      return UnknownToken();
    }
    return ScopedSecret(PublicSecret{std::string(id)});
  }
  if (!secret.starts_with(kSealedPrefix)) return UnknownToken();
  const std::optional<std::string> bytes = DecodeBase64Url(secret.substr(kSealedPrefix.size()));
  if (!bytes || bytes->size() <= kScopedTagBytes) return UnknownToken();
  const size_t split = bytes->size() - kScopedTagBytes;
  return ScopedSecret(SealedSecret{bytes->substr(0, split), bytes->substr(split)});
}

std::string FormatSecret(const SealedSecret& secret) {
  return Cat(kSealedPrefix, absl::WebSafeBase64Escape(secret.claims + secret.tag));
}

std::string FormatSecret(const PublicSecret& secret) {
  return Cat(kPublicPrefix, secret.session_id);
}

Status UnknownToken() {
  return Error(v1::TOKEN_INVALID, "this daemon knows no such token; check SNAPVM_TOKEN");
}

Status InvalidSignature() {
  return Error(v1::TOKEN_INVALID,
               "invalid signature: no token that was issued in the last 24 hours made it");
}

}  // namespace snapvm::server
