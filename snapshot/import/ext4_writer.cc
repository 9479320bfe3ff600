#include "snapshot/import/ext4_writer.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/text.h"
#include "base/units.h"
#include "snapshot/import/ext4_directory.h"
#include "snapshot/import/ext4_format.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kMaxExtentBlocks = 1 << 15;
constexpr uint64_t kExtentsInInode = 4;
constexpr uint64_t kExtentsInHalfBlock = 170;
constexpr uint64_t kCopyBytes = 256 * kKiB;

// A node that can be reached from the root.
struct PlannedInode {
  const Node* node;
  ext2_ino_t number;
  ext2_ino_t parent;
  uint32_t links;
};

struct Plan {
  std::vector<PlannedInode> inodes;
  std::unordered_map<const Node*, size_t> index_of;
  uint64_t max_blocks = 0;
  uint64_t content_bytes = 0;
};

uint64_t MaxBlocksOf(const Node& node) {
  uint64_t blocks = node.is_symlink() && node.symlink_target.size() >= sizeof(ext2_inode::i_block);
  if (node.is_directory()) {
    uint64_t name_bytes = 0;
    for (const auto& child : node.children) name_bytes += child.first.size();
    blocks += MaxDirectoryBlocks(node.children.size(), name_bytes);
  }
  for (const Content::Run& run : node.content.runs) blocks += BlocksFor(run.size);
  const uint64_t extents = node.content.runs.size() + blocks / kMaxExtentBlocks;
  if (extents > kExtentsInInode) blocks += extents / kExtentsInHalfBlock + 1;
  return blocks + (node.attributes.xattrs.empty() ? 0 : 1);
}

// Numbers the inodes breadth first, which keeps each directory's files together.
StatusOr<Plan> MakePlan(const Node& root) {
  Plan plan;
  plan.inodes.push_back({&root, EXT2_ROOT_INO, EXT2_ROOT_INO, 1});
  ext2_ino_t next_number = EXT2_GOOD_OLD_FIRST_INO;
  for (size_t i = 0; i < plan.inodes.size(); ++i) {
    const Node& node = *plan.inodes[i].node;
    plan.max_blocks += MaxBlocksOf(node);
    for (const Content::Run& run : node.content.runs) plan.content_bytes += run.size;
    if (node.is_directory()) ++plan.inodes[i].links;
    for (const auto& [name, child] : node.children) {
      if (child->is_directory()) ++plan.inodes[i].links;
      const auto [known, is_new] = plan.index_of.emplace(child, plan.inodes.size());
      if (is_new) {
        plan.inodes.push_back({child, next_number++, plan.inodes[i].number, 1});
      } else if (++plan.inodes[known->second].links > EXT2_LINK_MAX) {
        return ImageTooLarge(
            Cat(Quoted(name), " has more hard links than ext4's limit of ", EXT2_LINK_MAX));
      }
    }
  }
  return plan;
}

void SetTime(timespec time, uint32_t& field, uint32_t& extra) {
  // 32 signed bits, and two more beside the nanoseconds: the years 1901 to 2446.
  const int64_t seconds =
      std::clamp<int64_t>(time.tv_sec, INT32_MIN, INT32_MAX + (int64_t{3} << 32));
  const auto low = static_cast<int32_t>(seconds);
  const auto nanoseconds = std::clamp<int64_t>(time.tv_nsec, 0, 999'999'999);
  field = low;
  extra = nanoseconds << 2 | (seconds - low) >> 32;
}

void SetTimes(ext2_inode_large& inode, const Attributes& attributes) {
  const timespec modified = attributes.modified;
  const auto others =
      attributes.other_times.value_or(Attributes::OtherTimes{modified, modified, modified});
  SetTime(modified, inode.i_mtime, inode.i_mtime_extra);
  SetTime(others.accessed, inode.i_atime, inode.i_atime_extra);
  SetTime(others.changed, inode.i_ctime, inode.i_ctime_extra);
  SetTime(others.created, inode.i_crtime, inode.i_crtime_extra);
}

ext2_inode_large InodeOf(const PlannedInode& planned) {
  const Node& node = *planned.node;
  ext2_inode_large inode{};
  inode.i_extra_isize = sizeof inode - EXT2_GOOD_OLD_INODE_SIZE;
  inode.i_mode = node.attributes.mode;
  inode.i_uid = node.attributes.uid & 0xffff;
  inode.i_gid = node.attributes.gid & 0xffff;
  ext2fs_set_i_uid_high(inode, node.attributes.uid >> 16);
  ext2fs_set_i_gid_high(inode, node.attributes.gid >> 16);
  // A directory with too many directories in it to count says 1.
  inode.i_links_count = planned.links > EXT2_LINK_MAX ? 1 : planned.links;
  inode.i_flags = node.attributes.flags;
  SetTimes(inode, node.attributes);
  const uint32_t major = node.device_major;
  const uint32_t minor = node.device_minor;
  if (major < 256 && minor < 256) {
    inode.i_block[0] = major << 8 | minor;
  } else {
    inode.i_block[1] = (minor & 0xff) | major << 8 | (minor & ~0xffu) << 12;
  }
  return inode;
}

class Writer {
 public:
  Writer(const Plan& plan, ext2_filsys fs, File& disk, const CopyToDisk& copy, Progress& progress)
      : plan_(plan), fs_(fs), disk_(disk), copy_(copy), progress_(progress) {}

  Status Write(const PlannedInode& planned) {
    const Node& node = *planned.node;
    ext2_inode_large inode = InodeOf(planned);
    extents_.clear();
    uint64_t size = node.content.size;
    bool has_extents = node.is_regular() || node.is_directory();
    if (node.is_directory()) {
      const std::string blocks = LayOutDirectory(planned.number, planned.parent, EntriesOf(node));
      size = blocks.size();
      if (size > kBlockBytes) inode.i_flags |= EXT2_INDEX_FL;
      RETURN_IF_ERROR(StoreBytes(blocks));
    } else if (node.is_symlink()) {
      size = node.symlink_target.size();
      has_extents = size >= sizeof inode.i_block;
      if (has_extents) {
        RETURN_IF_ERROR(StoreBytes(node.symlink_target));
      } else {
        std::memcpy(inode.i_block, node.symlink_target.data(), size);
      }
    } else {
      RETURN_IF_ERROR(StoreContent(node.content));
    }
    inode.i_size = size & 0xffff'ffff;
    inode.i_size_high = size >> 32;

    ext2fs_inode_alloc_stats2(fs_, planned.number, +1, node.is_directory());
    if (has_extents) RETURN_IF_ERROR(WriteExtents(planned.number, *EXT2_INODE(&inode)));
    RETURN_IF_ERROR(
        Ext4Status(ext2fs_write_inode_full(fs_, planned.number, EXT2_INODE(&inode), sizeof inode)));
    if (!node.attributes.xattrs.empty()) RETURN_IF_ERROR(WriteXattrs(planned));
    return progress_.Poll();
  }

 private:
  std::vector<DirectoryEntry> EntriesOf(const Node& directory) const {
    std::vector<DirectoryEntry> entries;
    entries.reserve(directory.children.size());
    for (const auto& [name, child] : directory.children) {
      entries.push_back(
          {name, plan_.inodes[plan_.index_of.at(child)].number, child->attributes.mode});
    }
    return entries;
  }

  Status StoreContent(const Content& content) {
    for (const Content::Run& run : content.runs) {
      const auto put = [&](uint64_t done, uint64_t size, uint64_t disk_offset) -> Status {
        RETURN_IF_ERROR(copy_(run.spool_offset + done, size, disk_offset));
        return progress_.Advance(size);
      };
      RETURN_IF_ERROR(Store(run.file_offset / kBlockBytes, run.size, put));
    }
    return OkStatus();
  }

  Status StoreBytes(std::string_view bytes) {
    return Store(0, bytes.size(), [&](uint64_t done, uint64_t size, uint64_t at) {
      return disk_.Write(at, bytes.substr(done, size));
    });
  }

  // Gives `size` bytes the next free blocks, as the present file's from `file_block` on, and has
  // `put` fill them a piece at a time.
  template <typename Put>
  Status Store(uint64_t file_block, uint64_t size, const Put& put) {
    for (uint64_t done = 0; done < size;) {
      blk64_t start = 0;
      blk64_t count = 0;
      const uint64_t wanted = BlocksFor(std::min(size - done, kCopyBytes - done % kCopyBytes));
      RETURN_IF_ERROR(
          Ext4Status(ext2fs_new_range(fs_, 0, next_block_, wanted, nullptr, &start, &count)));
      ext2fs_block_alloc_stats_range(fs_, start, count, +1);
      next_block_ = start + count;
      const uint64_t part = std::min<uint64_t>(size - done, count * kBlockBytes);
      RETURN_IF_ERROR(put(done, part, start * kBlockBytes));

      ext2fs_extent* last = extents_.empty() ? nullptr : &extents_.back();
      if (last != nullptr && last->e_pblk + last->e_len == start &&
          last->e_lblk + last->e_len == file_block && last->e_len + count <= kMaxExtentBlocks) {
        last->e_len += count;
      } else {
        extents_.push_back({start, file_block, static_cast<uint32_t>(count), 0});
      }
      file_block += count;
      done += part;
    }
    return OkStatus();
  }

  Status WriteExtents(ext2_ino_t number, ext2_inode& inode) {
    ext2_extent_handle_t opened = nullptr;
    RETURN_IF_ERROR(Ext4Status(ext2fs_extent_open2(fs_, number, &inode, &opened)));
    const std::unique_ptr<ext2_extent_handle, void (*)(ext2_extent_handle_t)> tree(
        opened, ext2fs_extent_free);
    for (ext2fs_extent& extent : extents_) {
      RETURN_IF_ERROR(Ext4Status(ext2fs_iblk_add_blocks(fs_, &inode, extent.e_len)));
      RETURN_IF_ERROR(
          Ext4Status(ext2fs_extent_insert(tree.get(), EXT2_EXTENT_INSERT_AFTER, &extent)));
      RETURN_IF_ERROR(Ext4Status(ext2fs_extent_fix_parents(tree.get())));
    }
    return OkStatus();
  }

  Status WriteXattrs(const PlannedInode& planned) {
    ext2_xattr_handle* opened = nullptr;
    RETURN_IF_ERROR(Ext4Status(ext2fs_xattrs_open(fs_, planned.number, &opened)));
    const auto close = [](ext2_xattr_handle* handle) { ext2fs_xattrs_close(&handle); };
    const std::unique_ptr<ext2_xattr_handle, decltype(close)> xattrs(opened, close);
    RETURN_IF_ERROR(Ext4Status(ext2fs_xattrs_read(xattrs.get())));
    for (const auto& [name, value] : planned.node->attributes.xattrs) {
      const errcode_t code =
          ext2fs_xattr_set(xattrs.get(), name.c_str(), value.data(), value.size());
      if (code == EXT2_ET_EA_NO_SPACE) {
        return ImageTooLarge(Cat("a file's extended attributes, with ", Quoted(name),
                                 ", do not fit in one block; remove some"));
      }
      RETURN_IF_ERROR(Ext4Status(code));
    }
    return OkStatus();
  }

  const Plan& plan_;
  ext2_filsys fs_;
  File& disk_;
  const CopyToDisk& copy_;
  Progress& progress_;
  blk64_t next_block_ = 0;
  std::vector<ext2fs_extent> extents_;  // Of the present file.
};

}  // namespace

Status WriteExt4(const Node& root, const CopyToDisk& copy, DiskFile& disk, Progress& progress) {
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(root));
  RETURN_IF_ERROR(progress.Begin("Writing the file system", plan.content_bytes));
  ASSIGN_OR_RETURN(const Ext4 fs, FormatExt4(disk, plan.max_blocks, plan.inodes.size()));
  Writer writer(plan, fs.get(), disk, copy, progress);
  for (const PlannedInode& planned : plan.inodes) RETURN_IF_ERROR(writer.Write(planned));

  RETURN_IF_ERROR(Ext4Status(ext2fs_set_gdt_csum(fs.get())));
  RETURN_IF_ERROR(Ext4Status(ext2fs_flush2(fs.get(), EXT2_FLAG_FLUSH_NO_SYNC)));
  return Ext4Status(io_channel_flush(fs->io));
}

}  // namespace snapvm::snapshot
