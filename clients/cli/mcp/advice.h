// Error messages for a model, which has MCP tools and cannot run snapctl.
#pragma once

#include <string>

#include "base/status.h"
#include "snapvm/v1/network.pb.h"

namespace snapvm::cli::mcp {

// The cause, and what to do about it with any set of tools. One printable line.
std::string Advise(const Status& failure);

// A line for each of the first few refusals, and what to do. Empty if there were none.
std::string AdviseOnBlocked(const v1::NetworkUse& use);

// For the result of a step with `disk_unsynced`.
inline constexpr char kUnsyncedWarning[] =
    "the guest did not sync its disk, so diff may miss this step's writes";

}  // namespace snapvm::cli::mcp
