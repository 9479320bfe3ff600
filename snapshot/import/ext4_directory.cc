#include "snapshot/import/ext4_directory.h"

#include <ext2fs/ext2fs.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "snapshot/import/spool.h"

namespace snapvm::snapshot {
namespace {

static_assert(std::endian::native == std::endian::little, "ext4 is little-endian");

struct Record {
  uint32_t inode;
  uint16_t size;
  uint8_t name_size;
  uint8_t type;
};

constexpr size_t RecordBytes(size_t name_size) { return (sizeof(Record) + name_size + 3) / 4 * 4; }

constexpr size_t kDotsBytes = RecordBytes(1) + RecordBytes(2);
constexpr size_t kRootIndexOffset = kDotsBytes + sizeof(ext2_dx_root_info);
constexpr size_t kRootFanOut = (kBlockBytes - kRootIndexOffset) / sizeof(ext2_dx_entry);
constexpr size_t kInnerFanOut = (kBlockBytes - sizeof(Record)) / sizeof(ext2_dx_entry);

uint8_t TypeOf(uint32_t mode) {
  switch (mode & S_IFMT) {
    case S_IFREG:
      return EXT2_FT_REG_FILE;
    case S_IFDIR:
      return EXT2_FT_DIR;
    case S_IFLNK:
      return EXT2_FT_SYMLINK;
    case S_IFCHR:
      return EXT2_FT_CHRDEV;
    case S_IFBLK:
      return EXT2_FT_BLKDEV;
    case S_IFIFO:
      return EXT2_FT_FIFO;
    case S_IFSOCK:
      return EXT2_FT_SOCK;
    default:
      return EXT2_FT_UNKNOWN;
  }
}

template <typename T>
void Put(std::string& blocks, size_t offset, const T& value) {
  std::memcpy(blocks.data() + offset, &value, sizeof value);
}

// Adds a block that holds `entries`, and returns its offset. The last record covers the rest.
size_t AddBlock(std::string& blocks, std::span<const DirectoryEntry> entries) {
  const size_t start = blocks.size();
  blocks.resize(start + kBlockBytes);
  size_t offset = start;
  for (const DirectoryEntry& entry : entries) {
    const size_t size =
        &entry == &entries.back() ? blocks.size() - offset : RecordBytes(entry.name.size());
    Put(blocks, offset,
        Record{entry.inode, static_cast<uint16_t>(size), static_cast<uint8_t>(entry.name.size()),
               TypeOf(entry.mode)});
    entry.name.copy(blocks.data() + offset + sizeof(Record), entry.name.size());
    offset += size;
  }
  return start;
}

// Fills the block from `offset` on. The count takes the place of the first child's hash.
void PutIndex(std::string& blocks, size_t offset, std::span<const ext2_dx_entry> children) {
  const size_t limit = (kBlockBytes - offset % kBlockBytes) / sizeof(ext2_dx_entry);
  SNAPVM_CHECK(children.size() <= limit);
  std::memcpy(blocks.data() + offset, children.data(), children.size_bytes());
  Put(blocks, offset,
      ext2_dx_countlimit{static_cast<uint16_t>(limit), static_cast<uint16_t>(children.size())});
}

uint32_t HashOf(std::string_view name) {
  ext2_dirhash_t hash = 0;
  SNAPVM_CHECK(ext2fs_dirhash(EXT2_HASH_HALF_MD4_UNSIGNED, name.data(),
                              static_cast<int>(name.size()), kDirectoryHashSeed, &hash,
                              nullptr) == 0);
  return hash;
}

uint32_t NextBlock(const std::string& blocks) { return blocks.size() / kBlockBytes; }

// Adds the names in the order of their hashes, and returns the index of the blocks.
std::vector<ext2_dx_entry> AddLeaves(std::string& blocks,
                                     const std::vector<DirectoryEntry>& entries) {
  std::vector<std::pair<uint32_t, size_t>> order;
  order.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) order.emplace_back(HashOf(entries[i].name), i);
  std::sort(order.begin(), order.end());

  std::vector<ext2_dx_entry> index;
  for (size_t next = 0; next < order.size();) {
    // The low bit tells a search that names of this hash begin in the block before.
    const bool continued = next > 0 && order[next - 1].first == order[next].first;
    index.push_back({order[next].first | (continued ? 1 : 0), NextBlock(blocks)});
    std::vector<DirectoryEntry> leaf;
    for (size_t used = 0; next < order.size(); ++next) {
      const DirectoryEntry& entry = entries[order[next].second];
      used += RecordBytes(entry.name.size());
      if (used > kBlockBytes) break;
      leaf.push_back(entry);
    }
    AddBlock(blocks, leaf);
  }
  return index;
}

std::vector<ext2_dx_entry> AddInnerLevel(std::string& blocks,
                                         std::span<const ext2_dx_entry> children) {
  // To a reader that knows of no index, such a block is one unused record.
  const DirectoryEntry unused[] = {{"", 0, 0}};
  std::vector<ext2_dx_entry> index;
  while (!children.empty()) {
    const size_t count = std::min(kInnerFanOut, children.size());
    index.push_back({children.front().hash, NextBlock(blocks)});
    PutIndex(blocks, AddBlock(blocks, unused) + sizeof(Record), children.first(count));
    children = children.subspan(count);
  }
  return index;
}

}  // namespace

std::string LayOutDirectory(uint32_t inode, uint32_t parent_inode,
                            const std::vector<DirectoryEntry>& entries) {
  std::vector<DirectoryEntry> first = {{".", inode, S_IFDIR}, {"..", parent_inode, S_IFDIR}};
  size_t bytes = kDotsBytes;
  for (const DirectoryEntry& entry : entries) bytes += RecordBytes(entry.name.size());
  const bool indexed = bytes > kBlockBytes;
  if (!indexed) first.insert(first.end(), entries.begin(), entries.end());
  std::string blocks;
  AddBlock(blocks, first);
  if (!indexed) return blocks;

  std::vector<ext2_dx_entry> index = AddLeaves(blocks, entries);
  const bool deep = index.size() > kRootFanOut;
  if (deep) index = AddInnerLevel(blocks, index);
  Put(blocks, kDotsBytes,
      ext2_dx_root_info{.hash_version = EXT2_HASH_HALF_MD4,
                        .info_length = sizeof(ext2_dx_root_info),
                        .indirect_levels = deep});
  PutIndex(blocks, kRootIndexOffset, index);
  return blocks;
}

uint64_t MaxDirectoryBlocks(uint64_t names, uint64_t name_bytes) {
  const uint64_t bytes = kDotsBytes + names * (sizeof(Record) + 3) + name_bytes;
  if (bytes <= kBlockBytes) return 1;
  const uint64_t leaves = bytes / (kBlockBytes - RecordBytes(EXT2_NAME_LEN)) + 1;
  return leaves + leaves / kInnerFanOut + 2;
}

}  // namespace snapvm::snapshot
