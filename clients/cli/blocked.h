// Describes the network access that the policy refused during a command.
#pragma once

#include <string>
#include <vector>

#include "snapvm/v1/network.pb.h"

namespace snapvm::cli {

// A few lines, each with the cause and any remedy. None if nothing was refused.
std::vector<std::string> DescribeBlocked(const v1::NetworkUse& use, const std::string& session);

}  // namespace snapvm::cli
