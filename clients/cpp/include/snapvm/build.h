// Builds a Dockerfile that is in memory. Client::BuildImage builds one from local files.
#pragma once

#include <functional>

#include "snapvm/client.h"

namespace snapvm {

// Builds `start.dockerfile`, with an empty context.
absl::StatusOr<v1::Image> BuildImageWithoutContext(
    const Client& client, v1::BuildImageRequest::Start start,
    const std::function<void(const v1::BuildImageResponse&)>& on_update = nullptr);

}  // namespace snapvm
