#include "server/disk/reader/index.h"

#include <bit>

namespace snapvm::reader {
namespace {

// Runs and names, of which a file has about three. They take up to half of a reader's memory.
constexpr size_t kMaxItems = 4'000'000;

int Bits(uint64_t count) { return static_cast<int>(std::bit_width(count)); }

}  // namespace

std::optional<std::unordered_set<Inode>> Index::Suspects(FileSystem& files,
                                                         const std::string& layout, Inode top,
                                                         const BlockSet& changed) {
  if (layout != layout_) *this = Index();
  layout_ = layout;
  // What a journal holds differs from the disk beneath, both now and when this disk is left.
  Invalidate(files.blocks().Redirected());
  std::vector<Inode> pending = {top};
  for (const Inode inode : UsersOf(std::exchange(stale_, {}))) {
    Forget(inode);
    pending.push_back(inode);
  }
  Invalidate(files.blocks().Redirected());
  if (!Learn(files, std::move(pending))) {
    *this = Index();
    return std::nullopt;
  }

  std::unordered_set<Inode> suspects = UsersOf(changed);
  for (std::vector<Inode> rising(suspects.begin(), suspects.end()); !rising.empty();) {
    const Inode inode = rising.back();
    rising.pop_back();
    for (auto it = parents_.lower_bound({inode, 0}); it != parents_.end() && it->first == inode;
         ++it) {
      if (suspects.insert(it->second).second) rising.push_back(it->second);
    }
  }
  return suspects;
}

std::unordered_set<Inode> Index::UsersOf(const BlockSet& blocks) const {
  std::unordered_set<Inode> users;
  if (uses_.empty()) return users;
  for (int bits = 1; bits <= std::get<0>(*uses_.rbegin()); ++bits) {
    const uint64_t reach = uint64_t{1} << bits;
    uint64_t searched = 0;  // Runs that begin before this have been looked at.
    for (const Extent& run : blocks.runs()) {
      const uint64_t from = std::max(searched, run.offset - std::min(run.offset, reach));
      const auto end = uses_.lower_bound({bits, run.end(), 0, 0});
      for (auto it = uses_.lower_bound({bits, from, 0, 0}); it != end; ++it) {
        const auto& [width, first, count, inode] = *it;
        if (first + count > run.offset) users.insert(inode);
      }
      searched = run.end();
    }
  }
  return users;
}

bool Index::Learn(FileSystem& files, std::vector<Inode> pending) {
  while (!pending.empty()) {
    const Inode inode = pending.back();
    pending.pop_back();
    if (footprints_.contains(inode)) continue;
    const FileSystem::Footprint& print = footprints_[inode] = files.Trace(inode);
    if (uses_.size() + parents_.size() + print.blocks.size() + print.children.size() > kMaxItems) {
      return false;
    }
    for (const Extent& run : print.blocks)
      uses_.emplace(Bits(run.size), run.offset, run.size, inode);
    for (const Inode child : print.children) {
      parents_.emplace(child, inode);
      pending.push_back(child);
    }
  }
  return true;
}

void Index::Forget(Inode inode) {
  const auto node = footprints_.extract(inode);
  for (const Extent& run : node.mapped().blocks) {
    uses_.erase({Bits(run.size), run.offset, run.size, inode});
  }
  for (const Inode child : node.mapped().children) parents_.erase({child, inode});
}

}  // namespace snapvm::reader
