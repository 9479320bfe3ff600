// Whether one normalised policy lets through more than another. If that cannot be decided, it
// counts as wider.
#pragma once

#include "base/status.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

// POLICY_TOO_WIDE, with an example, if `next` allows what `present` asks about or refuses, or asks
// about what that refuses. The message is a clause, such as "it would allow example.com:22".
Status CheckNoWider(const v1::Policy& next, const v1::Policy& present);

// `policy` with the ceiling's denials and its rules on commands and writes added, or the same error
// if that is still wider than the ceiling. A tool that the ceiling does not declare may be granted
// what its `network` is.
StatusOr<v1::Policy> UnderCeiling(v1::Policy policy, const v1::Policy& ceiling);

}  // namespace snapvm::policy
