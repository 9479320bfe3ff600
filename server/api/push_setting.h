// Where a session pushes itself.
#pragma once

#include "proto/errors.h"
#include "server/core/caller.h"
#include "server/session/ownership.h"

namespace snapvm::server {

// `changes` with the bucket that its `push_to` names, if the caller may ask for that.
inline StatusOr<v1::SessionSettings> ResolvePushSetting(const Ownership& ownership,
                                                        const Caller& caller,
                                                        v1::SessionSettings changes) {
  changes.clear_push_bucket_id();
  if (changes.has_push_to() && !caller.is_admin()) {
    return Error(v1::NOT_PERMITTED, "only an admin may change where a session pushes itself");
  }
  if (changes.push_to().empty()) return changes;
  ASSIGN_OR_RETURN(*changes.mutable_push_bucket_id(), ownership.BucketIdOf(changes.push_to()));
  return changes;
}

}  // namespace snapvm::server
