// --work: the filter that leaves an agent's work alone in a comparison of disks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "clients/cli/command.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli {

Option WorkOption();

// The filter of the first of `refs` that `run` has copied a directory into. Failing that, one that
// has a session's work tree, and no rules.
StatusOr<v1::PathFilter> FindWorkFilter(const Client& client, const std::vector<std::string>& refs);

// A path as it is given with --work: a relative one starts at the work tree.
std::string InWorkTree(const v1::PathFilter& filter, const std::string& path);

// Says nothing for 0.
void NoteHiddenPaths(uint64_t count);

}  // namespace snapvm::cli
