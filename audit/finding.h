// A finding is a fault that verification found. It is returned as an error, so that the first one
// ends a check like any other failure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "snapvm/v1/audit.pb.h"

namespace snapvm::audit {

// `record_id` and `sequence` say where it is, if in a record or an entry.
Status FindingError(v1::Finding::Kind kind, std::string_view message,
                    const std::string& record_id = "", uint64_t sequence = 0);

// The finding in `status`, or nothing for an ordinary error. STORE_DAMAGED counts as a finding.
std::optional<v1::Finding> FindingOf(const Status& status);

}  // namespace snapvm::audit
