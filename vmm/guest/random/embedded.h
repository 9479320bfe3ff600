#pragma once

#include <string_view>

namespace snapvm::guest {

// The shared object that provider.cc is built into.
std::string_view RandomProvider();

}  // namespace snapvm::guest
