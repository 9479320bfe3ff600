// Which steps a bisection checks, and what it concludes. It runs nothing itself.
#pragma once

#include <functional>
#include <vector>

#include "base/status.h"
#include "snapvm/inspection.h"

namespace snapvm::sdk {

// Gives a verdict to a check that has its step and snapshot. An error ends the search.
using Checker = std::function<Status(v1::Bisection::Check&)>;

// `steps` are all of a session's, in the order in which they ended.
StatusOr<v1::Bisection> Bisect(const std::vector<v1::Step>& steps, const BisectOptions& options,
                               const Checker& run);

}  // namespace snapvm::sdk
