// Page contents for tests.
#pragma once

#include <cstdint>
#include <cstring>
#include <random>
#include <string>

#include "base/extent.h"

namespace snapvm {

// The same for the same seed, and incompressible.
inline std::string NoisePages(uint64_t seed, size_t count = 1) {
  std::mt19937_64 random(seed);
  std::string pages(count * kPageBytes, '\0');
  for (size_t at = 0; at < pages.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&pages[at], &word, sizeof word);
  }
  return pages;
}

// The page with 24 bytes replaced, at a place that `edit` chooses, and with its number at the end.
inline std::string EditedPage(std::string page, uint64_t edit) {
  page.replace(edit * 24 % (kPageBytes - 32), 24, NoisePages(~edit), 0, 24);
  std::memcpy(&page[kPageBytes - sizeof edit], &edit, sizeof edit);
  return page;
}

}  // namespace snapvm
