// The images that `run` starts from, which it makes on first use.
#pragma once

#include <string>

#include "clients/cli/context.h"
#include "clients/cli/run/profile.h"

namespace snapvm::cli {

// The image `name`. If that is empty, one of the Debian preset, which is built if there is none.
StatusOr<v1::Image> BaseImage(const Context& context, const std::string& name);

// `base` with the profile's agent installed. Its name has a hash of both, so it is made only once.
StatusOr<v1::Image> ProfileImage(const Client& client, const Profile& profile,
                                 const v1::Image& base);

// Adds the user who runs commands to a session that lacks it.
Status EnsureGuestUser(const Client& client, const std::string& session);

// A size for a disk that holds `image` and `more_bytes`, and leaves room to work. Few sizes come
// up, since each needs a boot of its own.
uint64_t RoomyDiskBytes(const v1::Image& image, uint64_t more_bytes);

}  // namespace snapvm::cli
