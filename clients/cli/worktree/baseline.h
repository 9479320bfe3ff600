// What a session's work is measured from: the files that the host copied in, and its ignore rules.
// It is found through the daemon's record of steps, so nothing that a guest writes can move it.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli {

struct Baseline {
  // The id of the snapshot that followed the copy. It is kept from collection.
  std::string snapshot;
  // The host's directory that was copied.
  std::string host_root;
  // The host's ignore rules at the copy, or at the latest `sync` that leads to the ref.
  v1::PathFilter filter;
};

// Follows forks and rewinds back from `ref`. Takes no snapshot. Empty if no directory had been
// copied in by then.
StatusOr<std::optional<Baseline>> FindBaseline(const Client& client, const std::string& ref);

// The `filter` of that baseline.
StatusOr<std::optional<v1::PathFilter>> FindBaselineFilter(const Client& client,
                                                           const std::string& ref);

}  // namespace snapvm::cli
