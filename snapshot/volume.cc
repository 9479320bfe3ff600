#include "snapshot/volume.h"

#include <algorithm>

#include "proto/errors.h"

namespace snapvm::snapshot {
namespace {

using storage::ObjectId;

constexpr size_t kMaxBytesPerGet = 64 * kPageBytes;

Status CollectExtents(Volumes& volumes, const ObjectId& id, int level, int lowest_level,
                      uint64_t first_page, std::vector<Extent>& extents) {
  if (id.zero()) return OkStatus();
  if (level <= lowest_level) {
    AppendExtent(extents, {first_page * kPageBytes, PagesUnder(level) * kPageBytes});
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const Node> node, volumes.LoadNode(id));
  for (size_t i = 0; i < kFanOut; ++i) {
    RETURN_IF_ERROR(CollectExtents(volumes, (*node)[i], level - 1, lowest_level,
                                   first_page + i * PagesUnder(level - 1), extents));
  }
  return OkStatus();
}

}  // namespace

Status Volumes::Read(const Volume& volume, uint64_t offset, std::span<char> buffer, Reuse reuse) {
  SNAPVM_CHECK(offset <= volume.size_bytes && buffer.size() <= volume.size_bytes - offset);
  PageFinder finder(*this, volume);
  while (!buffer.empty()) {
    const size_t skip = offset % kPageBytes;
    size_t size = std::min(buffer.size() - buffer.size() % kPageBytes, kMaxBytesPerGet);
    if (skip == 0 && size > 0) {
      RETURN_IF_ERROR(ReadPages(finder, offset / kPageBytes, buffer.first(size), reuse));
    } else {
      Page page;
      RETURN_IF_ERROR(ReadPages(finder, offset / kPageBytes, page, reuse));
      size = std::min(buffer.size(), kPageBytes - skip);
      std::copy_n(page.data() + skip, size, buffer.data());
    }
    buffer = buffer.subspan(size);
    offset += size;
  }
  return OkStatus();
}

Status Volumes::ReadPages(PageFinder& finder, uint64_t first, std::span<char> pages, Reuse reuse) {
  std::vector<ObjectId> wanted;  // Of the pages just before `end`.
  const auto get_wanted = [&](size_t end) -> Status {
    if (wanted.empty()) return OkStatus();
    const size_t size = wanted.size() * kPageBytes;
    const std::span<char> part = pages.subspan(end - size, size);
    RETURN_IF_ERROR(store_.GetPages(
        wanted, part, reuse == Reuse::kLikely ? storage::Check::kHash : storage::Check::kChecksum));
    for (size_t i = 0; reuse == Reuse::kLikely && i < wanted.size(); ++i) {
      auto page = std::make_shared<Page>();
      std::copy_n(part.data() + i * kPageBytes, kPageBytes, page->data());
      pages_.Insert(wanted[i], std::move(page));
    }
    wanted.clear();
    return OkStatus();
  };
  for (size_t at = 0; at < pages.size(); at += kPageBytes) {
    ASSIGN_OR_RETURN(const ObjectId id, finder.At(first + at / kPageBytes));
    if (id.zero()) {
      std::fill_n(pages.data() + at, kPageBytes, '\0');
    } else if (const std::shared_ptr<const Page> cached = pages_.Find(id)) {
      std::ranges::copy(*cached, pages.data() + at);
    } else {
      wanted.push_back(id);
      continue;
    }
    RETURN_IF_ERROR(get_wanted(at));
  }
  return get_wanted(pages.size());
}

StatusOr<std::vector<Extent>> Volumes::DataExtents(const Volume& volume, int level) {
  std::vector<Extent> extents;
  RETURN_IF_ERROR(CollectExtents(*this, volume.root, volume.height(), level, 0, extents));
  if (extents.empty()) return extents;
  Extent& last = extents.back();
  if (last.offset >= volume.size_bytes) {
    return Error(v1::STORE_DAMAGED, "the store is damaged: a volume has pages past its end");
  }
  last.size = std::min(last.size, volume.size_bytes - last.offset);
  return extents;
}

StatusOr<Volume> Volumes::Grow(Volume volume, uint64_t size_bytes) {
  SNAPVM_CHECK(size_bytes >= volume.size_bytes);
  const int old_height = volume.height();
  volume.size_bytes = size_bytes;
  for (int level = old_height; level < volume.height() && !volume.root.zero(); ++level) {
    const std::string content = EncodeNode({volume.root});
    const storage::Object node{ObjectId::Of(content), content};
    RETURN_IF_ERROR(store_.Put({&node, 1}).status());
    volume.root = node.id;
  }
  return volume;
}

StatusOr<std::shared_ptr<const Node>> Volumes::LoadNode(const ObjectId& id) {
  if (id.zero()) return std::make_shared<const Node>();
  if (std::shared_ptr<const Node> cached = nodes_.Find(id)) return cached;
  ASSIGN_OR_RETURN(const std::string content, store_.Get(id));
  ASSIGN_OR_RETURN(const Node decoded, DecodeNode(content));
  auto node = std::make_shared<const Node>(decoded);
  nodes_.Insert(id, node);
  return node;
}

StatusOr<ObjectId> PageFinder::At(uint64_t page) {
  if (leaf_ == nullptr || leaf_number_ != page / kFanOut) {
    ObjectId id = volume_.root;
    for (int level = volume_.height(); level > 1 && !id.zero(); --level) {
      ASSIGN_OR_RETURN(const std::shared_ptr<const Node> node, volumes_.LoadNode(id));
      id = (*node)[page / PagesUnder(level - 1) % kFanOut];
    }
    ASSIGN_OR_RETURN(leaf_, volumes_.LoadNode(id));
    leaf_number_ = page / kFanOut;
  }
  return (*leaf_)[page % kFanOut];
}

}  // namespace snapvm::snapshot
