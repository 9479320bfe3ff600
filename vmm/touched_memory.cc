#include "vmm/touched_memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "base/extent.h"
#include "base/fd.h"
#include "base/text.h"

namespace snapvm::vmm {

// The fields are numbered as in proc(5). The second is a name in brackets, and the third a letter.
MemoryCounts MemoryCountsOf(pid_t pid) {
  std::string text = ReadFile(Cat("/proc/", pid, "/stat"), kPageBytes).value_or("");
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string::npos || name_end + 3 >= text.size()) return {};
  char* next = text.data() + name_end + 3;
  std::array<uint64_t, 25> fields{};
  for (size_t i = 4; i < fields.size(); ++i) fields[i] = std::strtoull(next, &next, 10);
  return {.faults = fields[10] + fields[12], .resident_pages = fields[24]};
}

void TouchedMemory::Reset(pid_t pid) {
  const MemoryCounts now = MemoryCountsOf(pid);
  faults_ = now.faults;
  resident_pages_ = now.resident_pages;
}

uint64_t TouchedMemory::Bytes(pid_t pid) const {
  const MemoryCounts now = MemoryCountsOf(pid);
  const auto growth = [](uint64_t before, uint64_t after) {
    return after - std::min(before, after);
  };
  return kPageBytes *
         std::max(growth(faults_, now.faults), growth(resident_pages_, now.resident_pages));
}

}  // namespace snapvm::vmm
