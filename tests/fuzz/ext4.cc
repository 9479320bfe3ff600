// A file system that a guest wrote. Each part is a block: its number in two bytes, and its start.

#include <map>

#include "tests/fuzz/disks.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::ext4_target {
namespace {

constexpr uint64_t kDiskBlocks = 1 << 14;

bool Run(std::string_view input) {
  std::map<uint64_t, std::string> written;
  for (const std::string& part : Parts(input)) {
    if (part.size() >= 2) written[NumberAt(part, 0, 2)] = part.substr(2, kPageBytes);
  }
  const auto fetch = [&](uint64_t first, uint32_t count) {
    // The daemon ends a reader that asks for more.
    SNAPVM_CHECK(count > 0 && first < kDiskBlocks && count <= kDiskBlocks - first);
    std::string bytes(count * kPageBytes, '\0');
    for (const auto& [number, start] : written) {
      if (number - first < count) start.copy(&bytes[(number - first) * kPageBytes], start.size());
    }
    return bytes;
  };
  reader::Blocks read(kDiskBlocks, fetch);
  reader::Blocks copied(kDiskBlocks, fetch);
  const bool readable = ReadAllFiles(read).ok();
  return CopyChecked(copied).ok() && readable;
}

// The blocks that the reader looks at, of a disk that the importer made.
Inputs Seeds() {
  const snapshot::ImportedDisk disk = ImportChecked(SampleTar()).value();
  reader::Blocks whole = BlocksOf(disk);
  std::map<uint64_t, std::string> seen;
  reader::Blocks watched(whole.count(), [&](uint64_t first, uint32_t count) {
    for (uint64_t i = first; i < first + count; ++i) seen[i] = whole.Read(i).value();
    return whole.Read(first, count).value();
  });
  Must(ReadAllFiles(watched));
  std::vector<std::string> parts;
  parts.reserve(seen.size());
  for (const auto& [number, bytes] : seen) {
    parts.push_back(BigEndian(number, 2) + bytes.substr(0, bytes.find_last_not_of('\0') + 1));
  }
  return {Join(parts)};
}

const bool kRegistered = Register({"ext4", Run, Seeds, 32'768});

}  // namespace
}  // namespace snapvm::fuzz::ext4_target
