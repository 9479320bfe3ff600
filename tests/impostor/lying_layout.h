// A page layout by which all of a guest's memory is free.
#pragma once

#include <cstdint>
#include <string>

namespace snapvm::impostor {

// Forges the descriptors in this process's memory, and returns an encoded PageLayout of them.
std::string ForgeLayout(uint64_t memory_bytes);

}  // namespace snapvm::impostor
