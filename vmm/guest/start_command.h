// The image's start command, and its readiness check.
#pragma once

#include "vmm/guest/job.h"

namespace snapvm::guest {

// Starts the first, and returns once the second succeeds. With no check, returns once the first has
// ended or gone quiet. Whatever was started runs on, also after a failure.
Status RunStartCommand(JobContext& context, const api::ImageConfig& defaults, Duration timeout,
                       Call& call);

}  // namespace snapvm::guest
