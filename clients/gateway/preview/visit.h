// Where one request to a preview has come, and where it is to go.
#pragma once

#include <string>

#include "clients/gateway/hosts.h"

namespace snapvm::gateway::preview {

// The query parameter in which a link has its token.
inline constexpr char kLinkParameter[] = "snapvm_token";
inline constexpr char kTokenHeader[] = "E2B-Traffic-Access-Token";

struct Visit {
  GuestPort guest;
  // Otherwise it came to the gateway's origin, where nothing of the guest's may take effect.
  bool at_own_origin = true;
  // As ParseOrigin gives it.
  std::string origin;
  // Whether it was let in by a credential of its own.
  bool is_private = false;

  bool secure() const { return origin.starts_with("https://"); }
  std::string authority() const { return origin.substr(origin.find("//") + 2); }
};

}  // namespace snapvm::gateway::preview
