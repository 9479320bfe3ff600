// Keeps the cookie that admits a browser to a preview apart from the guest's cookies.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/http/message.h"

namespace snapvm::gateway::preview {

// The value of a Set-Cookie that holds `secret`. With no lifetime, it ends with the browser.
std::string MakeAccessCookie(bool secure, std::string_view secret,
                             std::optional<std::chrono::seconds> lifetime);

// The secret in that cookie. Empty if the request has none.
std::string FindAccessCookie(bool secure, const Headers& request);

// The value of a Cookie header, without ours.
std::string WithoutAccessCookie(std::string_view cookies);

// The value of a guest's Set-Cookie, made to hold for its own host alone. Nothing if a browser
// could take it for ours.
std::optional<std::string> ConfineCookie(std::string_view set_cookie);

}  // namespace snapvm::gateway::preview
