#include "server/disk/reader/file_system.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "base/text.h"
#include "base/units.h"
#include "server/disk/frames.h"
#include "server/disk/reader/ext4.h"
#include "server/disk/reader/journal.h"

namespace snapvm::reader {
namespace {

constexpr size_t kMaxAttributeBytes = 96 * kKiB;
constexpr size_t kMaxEntries = 3'000'000;

ext2_inode& Small(ext2_inode_large& inode) { return *EXT2_INODE(&inode); }

v1::FileInfo::Type TypeOf(uint32_t mode) {
  switch (mode & LINUX_S_IFMT) {
    case LINUX_S_IFREG:
      return v1::FileInfo::REGULAR;
    case LINUX_S_IFDIR:
      return v1::FileInfo::DIRECTORY;
    case LINUX_S_IFLNK:
      return v1::FileInfo::SYMLINK;
    case LINUX_S_IFIFO:
      return v1::FileInfo::FIFO;
    case LINUX_S_IFSOCK:
      return v1::FileInfo::SOCKET;
    case LINUX_S_IFBLK:
    case LINUX_S_IFCHR:
      return v1::FileInfo::DEVICE;
    default:
      return v1::FileInfo::TYPE_UNSPECIFIED;
  }
}

void SetTime(const ext2_inode_large& inode, google::protobuf::Timestamp& time) {
  const bool has_extra = EXT2_GOOD_OLD_INODE_SIZE + size_t{inode.i_extra_isize} >
                         offsetof(ext2_inode_large, i_mtime_extra);
  const uint32_t extra = has_extra ? inode.i_mtime_extra : 0;
  time.set_seconds(static_cast<int32_t>(inode.i_mtime) + (int64_t{extra & EXT4_EPOCH_MASK} << 32));
  time.set_nanos(std::min(static_cast<int32_t>(extra >> EXT4_EPOCH_BITS), 999'999'999));
}

// Numbers that fit in a byte each are in the first word, and others in the second.
void SetDevice(const ext2_inode_large& inode, v1::DiskFile::Device& device) {
  const uint32_t code = inode.i_block[0] != 0 ? inode.i_block[0] & 0xffff : inode.i_block[1];
  device.set_block(LINUX_S_ISBLK(inode.i_mode));
  device.set_major_number((code >> 8) & 0xfff);
  device.set_minor_number((code & 0xff) | ((code >> 12) & 0xfff00));
}

Status AddAttributes(ext2_filsys fs, Inode number, v1::DiskFile& file) {
  ext2_xattr_handle* opened = nullptr;
  const errcode_t code = ext2fs_xattrs_open(fs, number, &opened);
  if (code == EXT2_ET_MISSING_EA_FEATURE) return OkStatus();
  RETURN_IF_ERROR(Ext4Status(code));
  const auto close = [](ext2_xattr_handle* handle) { ext2fs_xattrs_close(&handle); };
  const std::unique_ptr<ext2_xattr_handle, decltype(close)> handle(opened, close);
  RETURN_IF_ERROR(Ext4Status(ext2fs_xattrs_read(handle.get())));

  std::vector<std::string> names;
  // NOLINTNEXTLINE(readability-non-const-parameter): libext2fs sets the signature.
  const auto add_name = [](char* name, char*, size_t, void* payload) {
    static_cast<std::vector<std::string>*>(payload)->emplace_back(name);
    return 0;
  };
  RETURN_IF_ERROR(Ext4Status(ext2fs_xattrs_iterate(handle.get(), add_name, &names)));
  std::erase(names, "system.data");  // A small file's content.
  std::ranges::sort(names);
  size_t bytes = 0;
  for (const std::string& name : names) {
    void* value = nullptr;
    size_t size = 0;
    RETURN_IF_ERROR(Ext4Status(ext2fs_xattr_get(handle.get(), name.c_str(), &value, &size)));
    const std::unique_ptr<void, void (*)(void*)> owned(value, std::free);
    bytes += name.size() + size;
    if (bytes > kMaxAttributeBytes) {
      return Damaged(Cat("its attributes pass the limit of ", FormatSize(kMaxAttributeBytes)));
    }
    v1::DiskFile::Attribute& attribute = *file.add_attributes();
    attribute.set_name(name);
    attribute.set_value(value, size);
  }
  return OkStatus();
}

int AddEntry(ext2_ino_t /*directory*/, int kind, ext2_dir_entry* entry, int /*offset*/,
             int /*block_size*/, char* /*block*/, void* payload) {
  auto& directory = *static_cast<FileSystem::Directory*>(payload);
  const std::string name(entry->name, ext2fs_dirent_name_len(entry));
  if (kind == (name == "." ? DIRENT_DOT_FILE : DIRENT_DOT_DOT_FILE) &&
      (name == "." || name == "..")) {
    return 0;
  }
  // In a directory that lies inside its inode, libext2fs does not mark the parent as such.
  if (name == ".." && directory.entries.empty()) return 0;
  if (directory.entries.size() == kMaxEntries) {
    directory.problem.Update(Damaged(Cat("it passes the limit of ", kMaxEntries, " entries")));
    return DIRENT_ABORT;
  }
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    directory.problem.Update(
        Damaged(Cat("it has an entry with the impossible name ", Quoted(name))));
  } else if (!directory.entries.emplace(name, entry->inode).second) {
    directory.problem.Update(Damaged(Cat("it has two entries named ", Quoted(name))));
  }
  return 0;
}

// Returns whether the journal changed anything.
StatusOr<bool> Recover(ext2_filsys fs, Blocks& blocks) {
  if (!ext2fs_has_feature_journal(fs->super) ||
      !ext2fs_has_feature_journal_needs_recovery(fs->super)) {
    return false;
  }
  ext2_inode inode{};
  RETURN_IF_ERROR(Ext4Status(ext2fs_read_inode(fs, fs->super->s_journal_inum, &inode)));
  const StatusOr<Content> journal = MapInode(fs, blocks, fs->super->s_journal_inum, inode);
  if (!journal.ok()) return Annotate(journal.status(), "its journal");
  ASSIGN_OR_RETURN(auto copies, ReplayJournal(*journal));
  if (copies.empty()) return false;
  blocks.Redirect(std::move(copies));
  return true;
}

}  // namespace

StatusOr<std::unique_ptr<FileSystem>> FileSystem::Open(Blocks& blocks) {
  ASSIGN_OR_RETURN(Ext4 fs, OpenExt4(blocks));
  ASSIGN_OR_RETURN(const bool recovered, Recover(fs.get(), blocks));
  if (recovered) {
    ASSIGN_OR_RETURN(fs, OpenExt4(blocks));
  }
  return std::unique_ptr<FileSystem>(new FileSystem(blocks, std::move(fs)));
}

Status FileSystem::Load(Inode number, ext2_inode_large& inode) {
  if (number != kRootInode && number < EXT2_FIRST_INO(fs_->super)) {
    return Damaged("its inode is one that ext4 keeps for itself");
  }
  RETURN_IF_ERROR(
      Ext4Status(ext2fs_read_inode_full(fs_.get(), number, &Small(inode), sizeof inode)));
  if (inode.i_links_count == 0) return Damaged("its inode is not in use");
  if (TypeOf(inode.i_mode) == v1::FileInfo::TYPE_UNSPECIFIED) return Damaged("it has no type");
  return OkStatus();
}

v1::DiskFile FileSystem::Describe(Inode number) {
  v1::DiskFile file;
  file.set_inode(number);
  NoteProblem(file, Fill(number, file));
  return file;
}

Status FileSystem::Fill(Inode number, v1::DiskFile& file) {
  ext2_inode_large inode{};
  RETURN_IF_ERROR(Load(number, inode));
  v1::FileInfo& info = *file.mutable_info();
  info.set_type(TypeOf(inode.i_mode));
  info.set_mode(inode.i_mode & 07777);
  info.set_uid(inode.i_uid | uint32_t{inode.osd2.linux2.l_i_uid_high} << 16);
  info.set_gid(inode.i_gid | uint32_t{inode.osd2.linux2.l_i_gid_high} << 16);
  SetTime(inode, *info.mutable_modify_time());
  file.set_immutable((inode.i_flags & EXT2_IMMUTABLE_FL) != 0);
  file.set_append_only((inode.i_flags & EXT2_APPEND_FL) != 0);
  if (info.type() != v1::FileInfo::DIRECTORY) file.set_link_count(inode.i_links_count);
  if (info.type() == v1::FileInfo::REGULAR) info.set_size_bytes(EXT2_I_SIZE(&inode));
  if (info.type() == v1::FileInfo::DEVICE) SetDevice(inode, *file.mutable_device());
  if (info.type() == v1::FileInfo::SYMLINK) {
    ASSIGN_OR_RETURN(const Content target, MapInode(fs_.get(), blocks_, number, Small(inode)));
    ASSIGN_OR_RETURN(*info.mutable_link_target(), target.Read(0, kMaxPathBytes));
    if (target.size_bytes == 0 || target.size_bytes > kMaxPathBytes ||
        info.link_target().find('\0') != std::string::npos) {
      return Damaged("its target is not a path");
    }
  }
  return Annotate(AddAttributes(fs_.get(), number, file), "its attributes");
}

StatusOr<Content> FileSystem::Map(Inode number) {
  ext2_inode_large inode{};
  RETURN_IF_ERROR(Load(number, inode));
  return MapInode(fs_.get(), blocks_, number, Small(inode));
}

FileSystem::Directory FileSystem::List(Inode number) {
  // libext2fs would follow a tree of blocks however far it went.
  Directory directory{.problem = Map(number).status()};
  if (!directory.problem.ok()) return directory;
  const errcode_t code = ext2fs_dir_iterate2(fs_.get(), number, 0, nullptr, AddEntry, &directory);
  directory.problem.Update(Ext4Status(code));
  return directory;
}

FileSystem::Footprint FileSystem::Trace(Inode number) {
  Footprint print;
  const ext2_super_block& super = *fs_->super;
  if (number == 0 || number > super.s_inodes_count) return print;
  // libext2fs has a cache of inodes, so their blocks may leave no trail.
  const uint64_t slot = (number - 1) % super.s_inodes_per_group;
  const uint64_t table = ext2fs_inode_table_loc(fs_.get(), (number - 1) / super.s_inodes_per_group);
  const auto add = [&](uint64_t block) {
    if (blocks_.Has(block, 1)) print.blocks.push_back({block, 1});
  };
  add(table + slot * EXT2_INODE_SIZE(&super) / kBlockBytes);
  ext2_inode_large inode{};
  if (!Load(number, inode).ok()) return print;
  if (const uint64_t block = ext2fs_file_acl_block(fs_.get(), &Small(inode))) add(block);

  blocks_.set_trail(&print.blocks);
  if (LINUX_S_ISDIR(inode.i_mode)) {
    const Directory directory = List(number);
    for (const auto& [name, child] : directory.entries) print.children.push_back(child);
  } else if (LINUX_S_ISREG(inode.i_mode) || LINUX_S_ISLNK(inode.i_mode)) {
    if (const auto content = MapInode(fs_.get(), blocks_, number, Small(inode)); content.ok()) {
      for (const Content::Run& run : content->runs) print.blocks.push_back({run.block, run.count});
    }
  }
  blocks_.set_trail(nullptr);
  print.blocks = JoinExtents(std::move(print.blocks), 0);
  return print;
}

std::optional<std::string> FileSystem::Layout() const {
  // Attributes may then be kept in other inodes.
  if (ext2fs_has_feature_ea_inode(fs_->super)) return std::nullopt;
  const ext2_super_block& super = *fs_->super;
  std::vector<uint64_t> numbers = {
      blocks_.count(),          ext2fs_blocks_count(fs_->super),
      super.s_first_data_block, super.s_log_cluster_size,
      super.s_inodes_count,     super.s_inodes_per_group,
      super.s_inode_size,       super.s_first_ino,
      super.s_rev_level,        super.s_creator_os,
      super.s_feature_compat,   super.s_feature_incompat & ~EXT3_FEATURE_INCOMPAT_RECOVER,
      super.s_feature_ro_compat};
  for (dgrp_t group = 0; group < fs_->group_desc_count; ++group) {
    numbers.push_back(ext2fs_inode_table_loc(fs_.get(), group));
  }
  return std::string(reinterpret_cast<const char*>(numbers.data()),
                     numbers.size() * sizeof(uint64_t));
}

void NoteProblem(v1::DiskFile& file, const Status& problem) {
  if (!problem.ok() && file.problem().empty()) file.set_problem(std::string(problem.message()));
}

}  // namespace snapvm::reader
