// Errors that carry one of the API's reasons. The reason is chosen where the cause is known, and
// decides the canonical code.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "snapvm/v1/errors.pb.h"

namespace snapvm {

// The trailing metadata key in which a failed call names its reason.
inline constexpr char kReasonMetadataKey[] = "snapvm-reason";

absl::Status Error(v1::ErrorReason reason, std::string_view message);

// For a status that arrives with a code of its own, such as from a newer peer.
absl::Status Error(absl::StatusCode code, v1::ErrorReason reason, std::string_view message);

// ERROR_REASON_UNSPECIFIED if `status` was not made by Error.
v1::ErrorReason ReasonOf(const absl::Status& status);

}  // namespace snapvm
