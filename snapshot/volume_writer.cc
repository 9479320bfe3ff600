#include "snapshot/volume_writer.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/parallel.h"

namespace snapvm::snapshot {
namespace {

using storage::Object;
using storage::ObjectId;

// A slice stays in its processor's cache from the hashing to the compression.
constexpr size_t kPagesPerSlice = 64;
constexpr size_t kMaxBufferedPages = 2048;
constexpr size_t kPagesPerTreeUpdate = 65536;

// Those of the sorted `extents` that overlap `range`.
std::span<const Extent> Overlapping(std::span<const Extent> extents, Extent range) {
  return {std::ranges::upper_bound(extents, range.offset, {}, &Extent::end),
          std::ranges::lower_bound(extents, range.end(), {}, &Extent::offset)};
}

std::vector<Extent> Subtract(std::span<const Extent> extents, std::span<const Extent> holes) {
  std::vector<Extent> rest;
  for (const Extent& extent : extents) {
    uint64_t offset = extent.offset;
    for (const Extent& hole : Overlapping(holes, extent)) {
      if (hole.offset > offset) rest.push_back({offset, hole.offset - offset});
      offset = hole.end();
    }
    if (offset < extent.end()) rest.push_back({offset, extent.end() - offset});
  }
  return rest;
}

// A small step has few slices, and with an odd one a core would wait.
size_t PagesPerSlice(std::span<const Extent> extents) {
  uint64_t pages = 0;
  for (const Extent& extent : extents) pages += extent.size / kPageBytes;
  if (pages <= kPagesPerSlice || pages > 16 * kPagesPerSlice) return kPagesPerSlice;
  const uint64_t slices = 2 * ((pages - 1) / (2 * kPagesPerSlice) + 1);
  return (pages - 1) / slices + 1;
}

}  // namespace

Status VolumeWriter::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset % kPageBytes == 0 && offset / kPageBytes >= next_page_);
  SNAPVM_CHECK(offset + data.size() <= result_.volume.size_bytes);
  for (next_page_ = offset / kPageBytes; !data.empty(); ++next_page_) {
    const std::string_view page = data.substr(0, kPageBytes);
    data.remove_prefix(page.size());
    pages_.push_back(next_page_);
    contents_.append(page).append(kPageBytes - page.size(), '\0');
    if (pages_.size() == kMaxBufferedPages) RETURN_IF_ERROR(StoreBuffered());
  }
  return OkStatus();
}

Status VolumeWriter::Copy(std::span<const Extent> extents, const PageSource& source) {
  if (extents.empty()) return OkStatus();
  SNAPVM_CHECK(extents.front().offset / kPageBytes >= next_page_);
  next_page_ = extents.back().end() / kPageBytes;
  SNAPVM_CHECK(next_page_ <= result_.volume.pages());
  RETURN_IF_ERROR(StoreBuffered());
  return StoreExtents(extents, source);
}

StatusOr<WrittenVolume> VolumeWriter::Finish() {
  RETURN_IF_ERROR(StoreBuffered());
  RETURN_IF_ERROR(StoreTree(options_.zeroed));
  return result_;
}

Status VolumeWriter::StoreBuffered() {
  std::vector<Extent> extents;
  for (const uint64_t page : pages_) AppendExtent(extents, {page * kPageBytes, kPageBytes});
  RETURN_IF_ERROR(StoreExtents(extents, [this](uint64_t offset, std::span<char> buffer) {
    const size_t index = std::ranges::lower_bound(pages_, offset / kPageBytes) - pages_.begin();
    contents_.copy(buffer.data(), buffer.size(), index * kPageBytes);
    return OkStatus();
  }));
  pages_.clear();
  contents_.clear();
  return OkStatus();
}

Status VolumeWriter::StoreExtents(std::span<const Extent> extents, const PageSource& source) {
  const std::vector<Extent> wanted = Subtract(extents, options_.zeroed);
  const size_t slice_pages = PagesPerSlice(wanted);
  std::vector<Slice> slices;
  for (Extent rest : wanted) {
    while (rest.size > 0) {
      if (slices.empty() || slices.back().pages == slice_pages) {
        if (slices.size() * kPagesPerSlice == kPagesPerTreeUpdate) {
          RETURN_IF_ERROR(StoreSlices(slices, source));
        }
        slices.emplace_back();
      }
      Slice& slice = slices.back();
      const uint64_t size = std::min(rest.size, (slice_pages - slice.pages) * kPageBytes);
      slice.extents.push_back({rest.offset, size});
      slice.pages += size / kPageBytes;
      rest = {rest.offset + size, rest.size - size};
    }
  }
  return StoreSlices(slices, source);
}

// Leaves `slices` empty.
Status VolumeWriter::StoreSlices(std::vector<Slice>& slices, const PageSource& source) {
  std::atomic<bool> failed = false;
  ParallelFor(slices.size(), CoreCount() - std::min(CoreCount() - 1, options_.spare_cores),
              [&](size_t i) {
                if (!failed) slices[i].status = StoreSlice(slices[i], source);
                if (!slices[i].status.ok()) failed = true;
              });
  for (const Slice& slice : slices) {
    RETURN_IF_ERROR(slice.status);
    changes_.insert(changes_.end(), slice.changes.begin(), slice.changes.end());
    result_.changed_pages += slice.changes.size();
    result_.added_bytes += slice.sizes.added_bytes;
    result_.changed_bytes += slice.sizes.alone_bytes;
    result_.volume.data_pages += slice.data_pages_gained;
  }
  slices.clear();
  return changes_.size() >= kPagesPerTreeUpdate ? StoreTree({}) : OkStatus();
}

Status VolumeWriter::StoreSlice(Slice& slice, const PageSource& source) const {
  const auto buffer = std::make_unique_for_overwrite<char[]>(slice.pages * kPageBytes);
  char* next = buffer.get();
  PageFinder finder(volumes_, result_.volume);
  std::vector<Object> changed;
  for (const Extent& extent : slice.extents) {
    RETURN_IF_ERROR(source(extent.offset, {next, extent.size}));
    for (uint64_t page = extent.offset / kPageBytes; page < extent.end() / kPageBytes; ++page) {
      const std::string_view content(next, kPageBytes);
      next += kPageBytes;
      const ObjectId id = storage::PageId(content);
      // A page that was written is often the same as before.
      ASSIGN_OR_RETURN(const ObjectId before, finder.At(page));
      if (before == id) continue;
      slice.data_pages_gained += (before.zero() ? 1 : 0) - (id.zero() ? 1 : 0);
      slice.changes.push_back({page, id});
      changed.push_back({id, content, before});
    }
  }
  ASSIGN_OR_RETURN(slice.sizes, volumes_.store().Put(changed, options_.sizing));
  return OkStatus();
}

Status VolumeWriter::StoreTree(std::span<const Extent> zeroed) {
  std::vector<NewNode> made;
  Volume& volume = result_.volume;
  ASSIGN_OR_RETURN(volume.root, Apply(volume.root, volume.height(), 0, changes_, zeroed, made));
  std::vector<Object> objects;
  objects.reserve(made.size());
  for (const NewNode& node : made) objects.push_back({node.id, node.content, node.previous});
  ASSIGN_OR_RETURN(const storage::PutSizes sizes, volumes_.store().Put(objects, options_.sizing));
  result_.added_bytes += sizes.added_bytes;
  result_.changed_bytes += sizes.alone_bytes;
  changes_.clear();
  return OkStatus();
}

// The id of the subtree `id` with `changes`, which all lie under it, and with the zeros that do.
StatusOr<ObjectId> VolumeWriter::Apply(const ObjectId& id, int level, uint64_t first_page,
                                       std::span<const Change> changes,
                                       std::span<const Extent> zeroed, std::vector<NewNode>& made) {
  zeroed = Overlapping(zeroed, {first_page * kPageBytes, PagesUnder(level) * kPageBytes});
  if (changes.empty() && (zeroed.empty() || id.zero())) return id;
  if (level == 0) {
    if (!changes.empty()) return changes.front().id;
    ++result_.changed_pages;
    --result_.volume.data_pages;
    return ObjectId();
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const Node> before, volumes_.LoadNode(id));
  Node node = *before;
  for (ObjectId& child : node) {
    const uint64_t end_page = first_page + PagesUnder(level - 1);
    const auto end = std::ranges::lower_bound(changes, end_page, {}, &Change::page);
    if (end != changes.begin() || !zeroed.empty()) {
      ASSIGN_OR_RETURN(child,
                       Apply(child, level - 1, first_page, {changes.begin(), end}, zeroed, made));
    }
    changes = {end, changes.end()};
    first_page = end_page;
  }
  if (node == *before) return id;
  if (std::ranges::all_of(node, &ObjectId::zero)) return ObjectId();
  std::string content = EncodeNode(node);
  const ObjectId new_id = ObjectId::Of(content);
  volumes_.nodes().Insert(new_id, std::make_shared<const Node>(node));
  made.push_back({new_id, std::move(content), id});
  return new_id;
}

}  // namespace snapvm::snapshot
