// Statuses as HTTP has them.
#pragma once

#include <string_view>

#include "base/status.h"

namespace snapvm::gateway {

// `status`, to be answered with this HTTP status and not with the one that its code has.
Status WithHttpStatus(int http_status, Status status);

int HttpStatusOf(const Status& status);

// For a feature of E2B's, such as "volumes", that the gateway lacks. docs/e2b.md lists each.
Status NotImplemented(std::string_view feature);

}  // namespace snapvm::gateway
