// A secret, as the daemon holds it while it runs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/units.h"
#include "snapvm/v1/secret.pb.h"

namespace snapvm::server {

inline constexpr size_t kMaxSecretBytes = 8 * kKiB;

struct Secret {
  v1::Secret info;
  std::string value;                   // Empty if `info` says that it is unreadable.
  std::vector<std::string> spellings;  // SpellingsOf(value).
};

// A secret that is for the host at hand.
struct SecretOffer {
  std::shared_ptr<const Secret> secret;
  bool granted = false;  // To all the commands that run.
};

inline constexpr std::string_view kPlaceholderStart = "snapvm-secret-";
inline constexpr std::string_view kPlaceholderEnd = "-placeholder";

// It lives on in snapshots, and is the same on every daemon.
inline std::string PlaceholderOf(std::string_view name) {
  return std::string(kPlaceholderStart).append(name).append(kPlaceholderEnd);
}

}  // namespace snapvm::server
