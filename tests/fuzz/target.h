// A fuzz target: one parser, what must hold of it, and its seed inputs. See tests/fuzz/README.md.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace snapvm::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  const char* name;
  // Crashes if a property does not hold. Returns whether the parser took the input, as it must take
  // every seed: one that a change of format has left behind would test only the first check.
  bool (*run)(std::string_view input);
  Inputs (*seeds)();
  size_t max_input_bytes = 4096;
};

// For the initialiser of a constant. Returns true.
bool Register(const Target& target);

}  // namespace snapvm::fuzz
