// Carries out one build, from wherever its record says that it stands.
#pragma once

#include <stop_token>

#include "clients/gateway/e2b/templates/record.h"

namespace snapvm::gateway {

// Returns once the outcome is on record and the build's sessions are gone. An error means that the
// build is not over, and can be taken up again. No command ever runs twice.
Status RunBuild(const Caller& caller, BuildRecord& record, const std::stop_token& stop);

}  // namespace snapvm::gateway
