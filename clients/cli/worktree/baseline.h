// Which paths count as a session's work: those that the host's ignore rules let pass.
// They are found through the daemon's record of steps, so nothing that a guest writes can move
// them.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli {

// The host's ignore rules at the copy, or at the latest `sync` that leads to `ref`. Follows forks
// and rewinds back. Takes no snapshot. Empty if no directory had been copied in by then.
StatusOr<std::optional<v1::PathFilter>> FindBaselineFilter(const Client& client,
                                                           const std::string& ref);

}  // namespace snapvm::cli
