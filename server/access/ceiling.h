// How wide a policy a caller may give a session.
#pragma once

#include <string>

#include "base/status.h"
#include "server/core/caller.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::server {

struct Context;

// `ceiling` as it is kept, or what is wrong with it.
StatusOr<v1::Policy> CheckCeiling(const v1::Policy& ceiling);

// `wanted` as it is kept for a session of `owner`: normalised and, if that is an agent, with its
// ceiling's restrictions. POLICY_TOO_WIDE if it is past that ceiling, whoever the caller is, or if
// a caller who is no admin would widen `present`. That is the policy of the session or of its
// parent, and null for a session that is made from an image.
StatusOr<v1::Policy> PermittedPolicy(Context& context, const Caller& caller,
                                     const std::string& owner, const v1::Policy& wanted,
                                     const v1::Policy* present);

}  // namespace snapvm::server
