// The seed and the length of a seeded test, which scripts/soak sets.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace snapvm {

inline uint64_t NumberIn(const char* variable, uint64_t usual) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : usual;
}

inline uint64_t SoakSeed() { return NumberIn("SNAPVM_SOAK_SEED", 1); }
inline uint64_t SoakCount(uint64_t usual) { return NumberIn("SNAPVM_SOAK_COUNT", usual); }

}  // namespace snapvm
