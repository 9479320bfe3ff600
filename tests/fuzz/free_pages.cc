// A guest's page layout, and changes to the memory that it describes.

#include <algorithm>
#include <cstring>

#include "tests/fuzz/inputs.h"
#include "tests/support/model_kernel.h"
#include "vmm/free_pages/finder.h"

namespace snapvm::fuzz::free_pages_target {
namespace {

// The heads and the descriptors. The rest of the memory repeats them.
constexpr uint64_t kKeptBytes = kPageBytes + ModelKernel::kFrames * ModelKernel::kDescriptorBytes;

const std::string& UsedMemory() {
  static const std::string memory = [] {
    ModelKernel kernel;
    std::vector<uint64_t> frames(60);
    for (size_t i = 0; i < frames.size(); ++i) frames[i] = kernel.Allocate(i % 5);
    for (size_t i = 0; i < frames.size(); i += 2) kernel.Free(frames[i], i % 5);
    return kernel.memory.substr(0, kKeptBytes);
  }();
  return memory;
}

bool Run(std::string_view input) {
  const std::vector<std::string> parts = Parts(input);
  if (parts.empty()) return false;
  const auto layout = vmm::PageLayout::Parse(parts[0], ModelKernel::kMemoryBytes);
  SNAPVM_CHECK(IsPrintable(ToStd(layout.status().message())));
  if (!layout.ok()) return false;

  // Each further part is the number of a word, and what to write from there on.
  std::string memory = UsedMemory();
  for (const std::string& part : std::span(parts).subspan(1)) {
    if (part.size() < 2) continue;
    const uint64_t offset = NumberAt(part, 0, 2) * 8 % kKeptBytes;
    part.copy(&memory[offset], kKeptBytes - offset, 2);
  }
  uint64_t reads = 0;
  const Extent all[] = {{0, ModelKernel::kMemoryBytes}};
  const vmm::FreePages found =
      vmm::FindFreePages(*layout, all, [&](uint64_t offset, std::span<char> page) {
        SNAPVM_CHECK(offset % kPageBytes == 0 && offset < ModelKernel::kMemoryBytes);
        SNAPVM_CHECK(++reads <= 4 * ModelKernel::kFrames + 2 * layout->lists.size());
        memory.copy(page.data(), page.size(), offset % kKeptBytes);
        return OkStatus();
      }).value();
  uint64_t end = 0;
  for (const Extent& extent : found.extents) {
    SNAPVM_CHECK(extent.offset >= end && extent.size > 0 && extent.size % kPageBytes == 0);
    end = extent.end();
  }
  SNAPVM_CHECK(end <= ModelKernel::kMemoryBytes);
  return !found.extents.empty();
}

Inputs Seeds() {
  const std::string layout = ModelKernel::Layout().SerializeAsString();
  return {layout, Join({layout, BigEndian(ModelKernel::At(768) / 8 + 1, 2) + "\x08\xd0"})};
}

const bool kRegistered = Register({"free_pages", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::free_pages_target
