// The image that a build begins with.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// On an image that was pulled for a build. It is no template.
inline constexpr char kPulledLabel[] = "e2b.pulled";

// One spelling for each image in a registry: "docker.io/library/debian:latest" for "debian".
StatusOr<std::string> NormalizeImageReference(std::string_view text);

// What the daemon has for fromImage(reference), if anything.
StatusOr<std::optional<v1::Image>> FindBaseImage(const Client& daemon,
                                                 const std::string& reference);

// Pulls it in a session of the caller's, with the caller's network.
StatusOr<v1::Image> PullBaseImage(const Caller& caller, const std::string& reference);

}  // namespace snapvm::gateway
