#include "snapshot/import/ext4_format.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "snapshot/import/ext4_channel.h"
#include "snapshot/import/ext4_directory.h"
#include "snapshot/import/spool.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kBlocksPerMiB = kMiB / kBlockBytes;
constexpr uint64_t kBlocksPerGroup = 8 * kBlockBytes;
constexpr uint64_t kInodeBytes = 256;
constexpr uint64_t kInodesPerBlock = kBlockBytes / kInodeBytes;
constexpr uint64_t kJournalBlocks = 32 * kBlocksPerMiB;

// Groups that the guest adds get as many inodes as these have: at least one for every 16 KiB.
constexpr uint64_t kMinInodesPerGroup = 8192;
constexpr uint64_t kMaxInodesPerGroup = 8 * kBlockBytes;

// Lets a guest start on a disk of exactly this size.
constexpr uint64_t kSpareBlocks = 16 * kBlocksPerMiB;
constexpr uint64_t kSpareInodes = 2048;

// The guest grows the file system by this many groups at a time, and writes one bitmap for each
// lot.
constexpr int kLogGroupsPerFlex = 6;

// Fixed, so that equal images share all of their pages.
constexpr time_t kFormatTime = 1'600'000'000;
constexpr unsigned char kUuid[16] = {0x73, 0x6e, 0x61, 0x70, 0x76, 0x6d, 0x40, 0x00,
                                     0x80, 0x00, 0x72, 0x6f, 0x6f, 0x74, 0x66, 0x73};

constexpr uint64_t DivideUp(uint64_t count, uint64_t unit) { return (count + unit - 1) / unit; }

struct Geometry {
  uint64_t blocks;
  uint64_t inodes;
};

Geometry GeometryFor(uint64_t data_blocks, uint64_t inodes) {
  data_blocks += kJournalBlocks + kSpareBlocks + data_blocks / 64;
  inodes += kSpareInodes;
  for (uint64_t groups = DivideUp(inodes, kMaxInodesPerGroup);; ++groups) {
    const uint64_t table_blocks =
        DivideUp(std::max(kMinInodesPerGroup, DivideUp(inodes, groups)), kInodesPerBlock);
    // With two bitmaps, and perhaps copies of the superblock and of a block of descriptors.
    const uint64_t overhead = table_blocks + 4;
    // libext2fs drops a last group that is hardly larger than its overhead.
    const uint64_t blocks = std::max(data_blocks + groups * overhead,
                                     (groups - 1) * kBlocksPerGroup + overhead + kBlocksPerMiB);
    if (blocks <= groups * kBlocksPerGroup) {
      return {DivideUp(blocks, kBlocksPerMiB) * kBlocksPerMiB,
              groups * table_blocks * kInodesPerBlock};
    }
  }
}

ext2_super_block Parameters(Geometry geometry) {
  ext2_super_block super{};
  super.s_rev_level = EXT2_DYNAMIC_REV;
  super.s_log_block_size = 2;
  super.s_blocks_count = geometry.blocks;
  super.s_inodes_count = geometry.inodes;
  super.s_inode_size = kInodeBytes;
  super.s_log_groups_per_flex = kLogGroupsPerFlex;
  super.s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX;
  // meta_bg grows without reserved blocks, or copies of the whole table of descriptors. 64bit would
  // double that table, for disks past 16 TiB. inline_data would keep small files from sharing pages
  // with the guest's memory.
  super.s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT2_FEATURE_INCOMPAT_META_BG |
                             EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_FLEX_BG;
  // gdt_csum lets groups stay unwritten. The store checks every page, so metadata_csum would add
  // only work for the guest.
  super.s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
                              EXT2_FEATURE_RO_COMPAT_LARGE_FILE | EXT4_FEATURE_RO_COMPAT_HUGE_FILE |
                              EXT4_FEATURE_RO_COMPAT_GDT_CSUM | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                              EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE;
  return super;
}

}  // namespace

Status Ext4Status(errcode_t code) {
  if (code == 0) return OkStatus();
  if (code < EXT2_ET_BASE) return ErrnoError(static_cast<int>(code), "write the image's disk");
  [[maybe_unused]] static const errcode_t kHasMessages = add_error_table(&et_ext2_error_table);
  return absl::InternalError(Cat("write the image's disk: ", error_message(code)));
}

StatusOr<Ext4> FormatExt4(DiskFile& disk, uint64_t blocks, uint64_t inodes) {
  const Geometry geometry = GeometryFor(blocks, inodes);
  RETURN_IF_ERROR(disk.SetSize(geometry.blocks * kBlockBytes));
  ext2_super_block parameters = Parameters(geometry);
  ext2_filsys made = nullptr;
  RETURN_IF_ERROR(Ext4Status(ext2fs_initialize(ChannelName(disk).c_str(), EXT2_FLAG_64BITS,
                                               &parameters, FileChannels(), &made)));
  Ext4 fs(made, ext2fs_free);

  ext2_super_block& super = *fs->super;
  fs->now = kFormatTime;
  super.s_mkfs_time = super.s_lastcheck = kFormatTime;
  super.s_max_mnt_count = -1;
  super.s_default_mount_opts = EXT2_DEFM_XATTR_USER | EXT2_DEFM_ACL;
  super.s_def_hash_version = EXT2_HASH_HALF_MD4;
  super.s_flags = EXT2_FLAGS_UNSIGNED_HASH;
  std::memcpy(super.s_hash_seed, kDirectoryHashSeed, sizeof super.s_hash_seed);
  std::memcpy(super.s_uuid, kUuid, sizeof super.s_uuid);

  RETURN_IF_ERROR(Ext4Status(ext2fs_allocate_tables(fs.get())));
  // The file is all zeros already, so neither the inode tables nor the journal need writing.
  for (dgrp_t group = 0; group < fs->group_desc_count; ++group) {
    ext2fs_bg_flags_set(fs.get(), group, EXT2_BG_INODE_ZEROED);
  }
  for (ext2_ino_t inode = 1; inode < EXT2_GOOD_OLD_FIRST_INO; ++inode) {
    if (inode != EXT2_ROOT_INO) ext2fs_inode_alloc_stats2(fs.get(), inode, +1, 0);
  }
  RETURN_IF_ERROR(Ext4Status(ext2fs_add_journal_inode2(
      fs.get(), kJournalBlocks, 0, EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK)));
  return fs;
}

}  // namespace snapvm::snapshot
