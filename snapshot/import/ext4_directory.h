// Lays out a whole ext4 directory at once. libext2fs adds one name at a time, each with a search of
// those before it, and builds no index.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace snapvm::snapshot {

// The file system must use unsigned half-MD4 with this seed, and no metadata checksums.
inline constexpr uint32_t kDirectoryHashSeed[4] = {0x70616e73, 0x64206d76, 0x63657269, 0x79726f74};

struct DirectoryEntry {
  std::string_view name;
  uint32_t inode;
  uint32_t mode;
};

// The directory's blocks. If there are several, they are a hash tree, and the inode must say so.
std::string LayOutDirectory(uint32_t inode, uint32_t parent_inode,
                            const std::vector<DirectoryEntry>& entries);

// No directory with so many names, of so many bytes in all, takes more blocks.
uint64_t MaxDirectoryBlocks(uint64_t names, uint64_t name_bytes);

}  // namespace snapvm::snapshot
