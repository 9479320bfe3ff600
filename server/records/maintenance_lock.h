// Work on the whole store, of which one of each kind runs at a time.
#pragma once

#include <string>

#include "server/core/context.h"
#include "storage/upkeep.h"

namespace snapvm::server {

inline bool IsTurnFree(Context& context, const std::string& kind) {
  return context.claims.Exclusive(Cat("upkeep/", kind), Clock::now()).has_value();
}

// `kind` is a noun, such as "collection".
inline StatusOr<Lease> AwaitTurn(Context& context, const std::string& kind,
                                 const storage::Progress& progress) {
  for (const Deadline deadline = After(kMaxWait); Clock::now() < deadline;) {
    std::optional<Lease> sole =
        context.claims.Exclusive(Cat("upkeep/", kind), After(std::chrono::milliseconds(100)));
    if (sole) return *std::move(sole);
    RETURN_IF_ERROR(progress(Cat("Waiting for another ", kind), 0, 0));
  }
  return Error(v1::SESSION_BUSY, Cat("another ", kind, " is under way; try again when it ends"));
}

}  // namespace snapvm::server
