#include "server/images/builder/live_files.h"

#include <ext2fs/ext2fs.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <unordered_map>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "server/disk/reader/file_system.h"
#include "snapshot/import/ext4_writer.h"

namespace snapvm::builder {
namespace {

using reader::Damaged;
using snapshot::kBlockBytes;
using snapshot::Node;

// A run's `spool_offset` is an offset on the guest's disk, or from one of these on:
constexpr uint64_t kInlineBytes = uint64_t{1} << 61;  // Bytes that were in an inode.
constexpr uint64_t kZeros = uint64_t{1} << 62;

// Those that chattr sets, and that do not describe the old layout.
constexpr uint32_t kKeptFlags = EXT2_SECRM_FL | EXT2_UNRM_FL | EXT2_COMPR_FL | EXT2_SYNC_FL |
                                EXT2_IMMUTABLE_FL | EXT2_APPEND_FL | EXT2_NODUMP_FL |
                                EXT2_NOATIME_FL | EXT3_JOURNAL_DATA_FL | EXT2_NOTAIL_FL |
                                EXT2_DIRSYNC_FL | EXT2_TOPDIR_FL;
constexpr uint32_t kRefusedFlags = EXT4_ENCRYPT_FL | EXT4_VERITY_FL | EXT4_CASEFOLD_FL;

// Where generators save their state between runs. Each makes a new one if it finds none.
constexpr const char* kSystemSeeds[] = {
    "var/lib/random-seed", "var/lib/seedrng/seed.credit", "var/lib/seedrng/seed.no-credit",
    "var/lib/systemd/random-seed", "var/lib/urandom/random-seed"};
constexpr const char* kSeedsInHome[] = {".gnupg/random_seed", ".rnd"};

constexpr std::string_view kSwapSignature = "SWAPSPACE2";  // Ends the first page.
constexpr uint64_t kMinSwapBytes = 10 * kPageBytes;

// Follows no link.
void RemoveFile(Node& start, const char* path) {
  Node* parent = nullptr;
  Node* node = &start;
  std::string name;
  for (const absl::string_view part : absl::StrSplit(path, '/')) {
    name = std::string(part);
    const auto found = node->children.find(name);
    if (found == node->children.end()) return;
    parent = std::exchange(node, found->second);
  }
  if (parent != nullptr && node->is_regular()) parent->children.erase(name);
}

void RemoveSeeds(Node& root) {
  for (const char* path : kSystemSeeds) RemoveFile(root, path);
  for (const char* path : kSeedsInHome) {
    RemoveFile(root, Cat("root/", path).c_str());
    if (const auto homes = root.children.find("home"); homes != root.children.end()) {
      for (const auto& home : homes->second->children) RemoveFile(*home.second, path);
    }
  }
}

timespec TimeOf(uint32_t seconds, uint32_t extra) {
  return {static_cast<int32_t>(seconds) + (int64_t{extra & EXT4_EPOCH_MASK} << 32),
          extra >> EXT4_EPOCH_BITS};
}

snapshot::Attributes::OtherTimes OtherTimesOf(const ext2_inode_large& inode) {
  // In a short inode, those bytes belong to its attributes.
  if (EXT2_GOOD_OLD_INODE_SIZE + size_t{inode.i_extra_isize} <
      offsetof(ext2_inode_large, i_version_hi)) {
    return {TimeOf(inode.i_atime, 0), TimeOf(inode.i_ctime, 0), TimeOf(inode.i_mtime, 0)};
  }
  return {TimeOf(inode.i_atime, inode.i_atime_extra), TimeOf(inode.i_ctime, inode.i_ctime_extra),
          TimeOf(inode.i_crtime, inode.i_crtime_extra)};
}

StatusOr<bool> IsSwap(const reader::Content& content) {
  if (content.size_bytes < kMinSwapBytes) return false;
  ASSIGN_OR_RETURN(const std::string first, content.Read(0, kPageBytes));
  return first.ends_with(kSwapSignature);
}

// The files in memory, with their bytes left on the disk.
class LiveTree {
 public:
  LiveTree(reader::FileSystem& files, uint64_t max_entries, snapshot::Progress& progress)
      : files_(files),
        budget_(UINT64_MAX, max_entries),
        progress_(progress),
        blocks_left_(files.blocks().count()) {}

  // Breadth first, so that no depth can use up the stack.
  Status Load() {
    found_.push_back({.inode = reader::kRootInode});
    by_inode_.emplace(reader::kRootInode, &found_.front());
    // The list grows meanwhile.
    for (size_t i = 0; i < found_.size(); ++i) {
      RETURN_IF_ERROR(progress_.Poll());
      if (const Status read = Visit(found_[i]); !read.ok()) {
        return Annotate(read, Quoted(PathOf(found_[i])));
      }
    }
    if (!root().is_directory()) return Damaged("its root is not a directory");
    RemoveSeeds(root());
    // e2fsck wants one.
    lost_and_found_.attributes.mode = S_IFDIR | 0700;
    lost_and_found_.attributes.modified = root().attributes.modified;
    root().children.emplace("lost+found", &lost_and_found_);
    return OkStatus();
  }

  Node& root() { return found_.front().node; }

  Status Copy(uint64_t offset, uint64_t size, snapshot::File& output, uint64_t output_offset) {
    if (offset >= kZeros) return OkStatus();
    if (offset >= kInlineBytes) {
      return output.Write(output_offset, inline_bytes_.substr(offset - kInlineBytes, size));
    }
    ASSIGN_OR_RETURN(std::string bytes,
                     files_.blocks().Read(offset / kBlockBytes, snapshot::BlocksFor(size)));
    bytes.resize(size);
    return snapshot::IsAllZeros(bytes) ? OkStatus() : output.Write(output_offset, bytes);
  }

 private:
  struct Found {
    reader::Inode inode = 0;
    // Where it was first seen.
    const Found* parent = nullptr;
    std::string_view name;
    bool has_other_names = false;
    bool listed = false;  // Only a directory is.
    Node node;
  };

  static std::string PathOf(const Found& file) {
    std::vector<std::string_view> names;
    for (const Found* at = &file; at->parent != nullptr; at = at->parent) names.push_back(at->name);
    std::string path = names.empty() ? "/" : "";
    for (; !names.empty(); names.pop_back()) path.append("/").append(names.back());
    return path;
  }

  Status Visit(Found& file) {
    const v1::DiskFile described = files_.Describe(file.inode);
    if (!described.problem().empty()) return Damaged(described.problem());
    ext2_inode_large inode{};
    RETURN_IF_ERROR(files_.Load(file.inode, inode));
    if ((inode.i_flags & kRefusedFlags) != 0) {
      return Damaged("it uses encryption, fs-verity or case folding, which an image cannot hold");
    }
    const v1::FileInfo& info = described.info();
    Node& node = file.node;
    node.attributes = {.mode = inode.i_mode,
                       .uid = info.uid(),
                       .gid = info.gid(),
                       .flags = inode.i_flags & kKeptFlags,
                       .modified = {info.modify_time().seconds(), info.modify_time().nanos()},
                       .other_times = OtherTimesOf(inode)};
    node.symlink_target = info.link_target();
    node.device_major = described.device().major_number();
    node.device_minor = described.device().minor_number();
    RETURN_IF_ERROR(budget_.SpendMemory(node.symlink_target.size()));
    for (const v1::DiskFile::Attribute& attribute : described.attributes()) {
      const auto& xattr = node.attributes.xattrs.emplace_back(attribute.name(), attribute.value());
      RETURN_IF_ERROR(budget_.SpendMemory(sizeof xattr + xattr.first.size() + xattr.second.size()));
    }
    if (node.is_regular()) return AddContent(file.inode, inode, node.content);
    if (!node.is_directory()) return OkStatus();
    return file.has_other_names ? Damaged("it is a directory with two names") : AddChildren(file);
  }

  Status AddChildren(Found& parent) {
    const reader::FileSystem::Directory directory = files_.List(parent.inode);
    RETURN_IF_ERROR(directory.problem);
    parent.listed = true;
    for (const auto& [name, inode] : directory.entries) {
      RETURN_IF_ERROR(budget_.SpendEntry());
      RETURN_IF_ERROR(budget_.SpendMemory(name.size()));
      const auto entry = parent.node.children.emplace(name, nullptr).first;
      Found*& child = by_inode_[inode];
      if (child == nullptr) {
        child = &found_.emplace_back(Found{inode, &parent, entry->first});
      } else if (child->listed) {
        return Damaged(Cat(Quoted(name), " in it is a directory with two names"));
      } else {
        child->has_other_names = true;
      }
      entry->second = &child->node;
    }
    return OkStatus();
  }

  Status AddContent(reader::Inode number, const ext2_inode_large& inode, snapshot::Content& copy) {
    // Space that was reserved and never written has no run, whatever its blocks hold.
    ASSIGN_OR_RETURN(const reader::Content content, files_.Map(number));
    const uint64_t size = copy.size = content.size_bytes;
    if (content.in_inode) {
      if (size > 0) copy.runs.push_back({0, kInlineBytes + inline_bytes_.size(), size});
      inline_bytes_.append(*content.in_inode, 0, size);
      return budget_.SpendMemory(size);
    }
    for (const reader::Content::Run& run : content.runs) {
      const uint64_t offset = run.position * kBlockBytes;
      if (offset >= size) break;
      copy.runs.push_back(
          {offset, run.block * kBlockBytes, std::min(run.count * kBlockBytes, size - offset)});
    }
    ASSIGN_OR_RETURN(const bool is_swap, IsSwap(content));
    if (is_swap) {
      copy.runs = {{0, copy.runs.front().spool_offset, kPageBytes}};
      // Linux swaps to no file that has holes.
      const uint64_t sectors = inode.i_blocks | uint64_t{inode.osd2.linux2.l_i_blocks_hi} << 32;
      if (sectors * 512 >= size) copy.runs.push_back({kPageBytes, kZeros, size - kPageBytes});
    }
    for (const snapshot::Content::Run& run : copy.runs) {
      const uint64_t blocks = snapshot::BlocksFor(run.size);
      if (blocks > blocks_left_)
        return Damaged("with it, the files have more blocks than the disk");
      blocks_left_ -= blocks;
    }
    return budget_.SpendMemory(copy.runs.size() * sizeof(snapshot::Content::Run));
  }

  reader::FileSystem& files_;
  snapshot::Budget budget_;
  snapshot::Progress& progress_;
  uint64_t blocks_left_;
  std::deque<Found> found_;
  std::unordered_map<reader::Inode, Found*> by_inode_;
  std::string inline_bytes_;
  Node lost_and_found_;
};

}  // namespace

Status CopyLiveFiles(reader::Blocks& disk, snapshot::DiskFile& output, uint64_t max_entries,
                     snapshot::Progress& progress) {
  constexpr char kContext[] = "the snapshot's files cannot be copied";
  RETURN_IF_ERROR(progress.Begin("Reading the file system", 0));
  const auto files = reader::FileSystem::Open(disk);
  RETURN_IF_ERROR(Annotate(files.status(), kContext));
  LiveTree tree(**files, max_entries, progress);
  RETURN_IF_ERROR(Annotate(tree.Load(), kContext));
  const auto copy = [&](uint64_t offset, uint64_t size, uint64_t output_offset) {
    return tree.Copy(offset, size, output, output_offset);
  };
  return WriteExt4(tree.root(), copy, output, progress);
}

}  // namespace snapvm::builder
