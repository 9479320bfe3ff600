// A Report as one HTML file.
#pragma once

#include <cstddef>
#include <string>

#include "clients/cli/report/report.h"

namespace snapvm::cli::report {

// The page loads nothing, and lets no script or style but its own take effect.
std::string RenderPage(const Report& report);

// How much of a page these take, with all their escapes.
size_t PageBytes(const Row& row);
size_t PageBytes(const Details& details);

}  // namespace snapvm::cli::report
