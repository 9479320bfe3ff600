#include "server/disk/reader/ext4.h"

#include <cstdio>
#include <cstring>
#include <string>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::reader {
namespace {

// Positions in a file have 32 bits.
constexpr uint64_t kMaxFileBytes = kBlockBytes << 32;

errcode_t ReadChannel(io_channel channel, unsigned long long block, int count, void* data) {
  Blocks& blocks = *static_cast<Blocks*>(channel->private_data);
  const uint64_t unit = channel->block_size;
  if (block > blocks.count() * kBlockBytes / unit) return EXT2_ET_SHORT_READ;
  // A negative count is of bytes.
  const uint64_t size = count < 0 ? -int64_t{count} : count * unit;
  const uint64_t skip = block * unit % kBlockBytes;
  const StatusOr<std::string> bytes =
      blocks.Read(block * unit / kBlockBytes, (skip + size + kBlockBytes - 1) / kBlockBytes);
  if (!bytes.ok()) return EXT2_ET_SHORT_READ;
  bytes->copy(static_cast<char*>(data), size, skip);
  return 0;
}

io_manager Manager();

// A name is all that libext2fs passes here, so it is the address of the Blocks.
errcode_t OpenChannel(const char* name, int /*flags*/, io_channel* channel) {
  void* blocks = nullptr;
  if (std::sscanf(name, "%p", &blocks) != 1) return EXT2_ET_BAD_DEVICE_NAME;
  *channel = new struct_io_channel{.magic = EXT2_ET_MAGIC_IO_CHANNEL,
                                   .manager = Manager(),
                                   .block_size = EXT2_MIN_BLOCK_SIZE,
                                   .refcount = 1,
                                   .private_data = blocks};
  return 0;
}

io_manager Manager() {
  static struct_io_manager manager{
      .magic = EXT2_ET_MAGIC_IO_MANAGER,
      .name = "snapvm",
      .open = OpenChannel,
      .close = [](io_channel channel) -> errcode_t {
        if (--channel->refcount == 0) delete channel;
        return 0;
      },
      .set_blksize = [](io_channel channel, int size) -> errcode_t {
        channel->block_size = size;
        return 0;
      },
      .read_blk = [](io_channel channel, unsigned long block, int count,
                     void* data) { return ReadChannel(channel, block, count, data); },
      .write_blk = [](io_channel, unsigned long, int, const void*) -> errcode_t {
        return EXT2_ET_RO_FILSYS;
      },
      .flush = [](io_channel) -> errcode_t { return 0; },
      .read_blk64 = ReadChannel};
  return &manager;
}

// Collects a file's runs, and refuses what would make a walk of its tree endless.
struct Mapper {
  Content content;
  uint64_t blocks_seen = 0;
  uint64_t next_position = 0;
  Status failure;

  Status Count(uint64_t count) {
    blocks_seen += count;
    return content.blocks->Has(0, blocks_seen) ? OkStatus()
                                               : Damaged("it has more blocks than the disk");
  }

  Status Add(const Content::Run& run, bool written) {
    if (run.position < next_position) return Damaged("its blocks are out of order");
    if (run.count == 0 || run.block == 0 || !content.blocks->Has(run.block, run.count)) {
      return Damaged("it has blocks that are not on the disk");
    }
    next_position = run.end();
    if (written) {
      std::vector<Content::Run>& runs = content.runs;
      if (!runs.empty() && runs.back().end() == run.position &&
          runs.back().block + runs.back().count == run.block) {
        runs.back().count += run.count;
      } else {
        runs.push_back(run);
      }
    }
    return Count(run.count);
  }
};

Status MapExtents(ext2_filsys fs, ext2_ino_t number, ext2_inode& inode, Mapper& mapper) {
  ext2_extent_handle_t opened = nullptr;
  RETURN_IF_ERROR(Ext4Status(ext2fs_extent_open2(fs, number, &inode, &opened)));
  const std::unique_ptr<ext2_extent_handle, void (*)(ext2_extent_handle_t)> handle(
      opened, ext2fs_extent_free);
  for (int move = EXT2_EXTENT_ROOT;; move = EXT2_EXTENT_NEXT) {
    ext2fs_extent extent{};
    const errcode_t code = ext2fs_extent_get(handle.get(), move, &extent);
    if (code == EXT2_ET_EXTENT_NO_NEXT) return OkStatus();
    RETURN_IF_ERROR(Ext4Status(code));
    if ((extent.e_flags & EXT2_EXTENT_FLAGS_LEAF) != 0) {
      RETURN_IF_ERROR(mapper.Add({extent.e_lblk, extent.e_pblk, extent.e_len},
                                 (extent.e_flags & EXT2_EXTENT_FLAGS_UNINIT) == 0));
    } else if ((extent.e_flags & EXT2_EXTENT_FLAGS_SECOND_VISIT) == 0) {
      RETURN_IF_ERROR(mapper.Count(1));
    }
  }
}

Status MapIndirectBlocks(ext2_filsys fs, ext2_ino_t number, Mapper& mapper) {
  // NOLINTNEXTLINE(readability-non-const-parameter): libext2fs sets the signature.
  const auto visit = [](ext2_filsys, blk64_t* block, e2_blkcnt_t position, blk64_t, int,
                        void* payload) {
    auto& into = *static_cast<Mapper*>(payload);
    into.failure =
        position < 0 ? into.Count(1) : into.Add({static_cast<uint64_t>(position), *block, 1}, true);
    return into.failure.ok() ? 0 : BLOCK_ABORT;
  };
  const errcode_t code =
      ext2fs_block_iterate3(fs, number, BLOCK_FLAG_READ_ONLY, nullptr, visit, &mapper);
  return mapper.failure.ok() ? Ext4Status(code) : mapper.failure;
}

StatusOr<std::string> BytesInInode(ext2_filsys fs, ext2_ino_t number, ext2_inode& inode) {
  if ((inode.i_flags & EXT4_INLINE_DATA_FL) == 0) {
    return std::string(reinterpret_cast<const char*>(inode.i_block), sizeof inode.i_block);
  }
  size_t size = 0;
  RETURN_IF_ERROR(Ext4Status(ext2fs_inline_data_size(fs, number, &size)));
  std::string bytes(size, '\0');
  RETURN_IF_ERROR(Ext4Status(ext2fs_inline_data_get(fs, number, &inode, bytes.data(), &size)));
  return bytes;
}

}  // namespace

Status Ext4Status(errcode_t code) {
  [[maybe_unused]] static const errcode_t kHasMessages = add_error_table(&et_ext2_error_table);
  if (code == EXT2_ET_SHORT_READ) return Damaged("a block is past the end of the disk");
  return code == 0 ? OkStatus() : Damaged(error_message(code));
}

StatusOr<Ext4> OpenExt4(Blocks& blocks) {
  char name[32];
  std::snprintf(name, sizeof name, "%p", static_cast<void*>(&blocks));
  // A wrong checksum must not hide a file.
  constexpr int kFlags = EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP | EXT2_FLAG_IGNORE_CSUM_ERRORS;
  ext2_filsys opened = nullptr;
  RETURN_IF_ERROR(Ext4Status(ext2fs_open2(name, nullptr, kFlags, 0, 0, Manager(), &opened)));
  Ext4 fs(opened, ext2fs_free);
  if (fs->blocksize != kBlockBytes) return Damaged("its blocks are not of 4 KiB");
  if (!blocks.Has(0, ext2fs_blocks_count(fs->super))) return Damaged("it is larger than its disk");
  return fs;
}

StatusOr<Content> MapInode(ext2_filsys fs, Blocks& blocks, ext2_ino_t number, ext2_inode& inode) {
  Mapper mapper{.content = {.blocks = &blocks, .size_bytes = EXT2_I_SIZE(&inode)}};
  Content& content = mapper.content;
  if (content.size_bytes > kMaxFileBytes) return Damaged("it is larger than ext4 allows");
  if ((inode.i_flags & EXT4_INLINE_DATA_FL) != 0 || ext2fs_is_fast_symlink(&inode) != 0) {
    ASSIGN_OR_RETURN(content.in_inode, BytesInInode(fs, number, inode));
    if (content.size_bytes > content.in_inode->size()) return Damaged("it lacks some of its bytes");
  } else if ((inode.i_flags & EXT4_EXTENTS_FL) != 0) {
    RETURN_IF_ERROR(MapExtents(fs, number, inode, mapper));
  } else {
    RETURN_IF_ERROR(MapIndirectBlocks(fs, number, mapper));
  }
  return std::move(content);
}

}  // namespace snapvm::reader
