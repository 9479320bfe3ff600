// Telling whoever ran a command what its guest was kept from reaching.
#pragma once

#include <string>
#include <vector>

#include "snapvm/v1/network.pb.h"

namespace snapvm::cli {

// A few lines, each with the cause and any way out. None if nothing was refused.
std::vector<std::string> DescribeBlocked(const v1::NetworkUse& use, const std::string& session);

}  // namespace snapvm::cli
