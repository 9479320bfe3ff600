#include "snapshot/volume_writer.h"

#include <algorithm>
#include <functional>

#include "base/parallel.h"

namespace snapvm::snapshot {
namespace {

using storage::Object;
using storage::ObjectId;

constexpr size_t kPagesPerBatch = 1024;
constexpr size_t kChangesPerTreeUpdate = 65536;

}  // namespace

Status VolumeWriter::Write(uint64_t offset, std::string_view data) {
  SNAPVM_CHECK(offset % kPageBytes == 0 && offset / kPageBytes >= next_page_);
  SNAPVM_CHECK(offset + data.size() <= result_.volume.size_bytes);
  for (next_page_ = offset / kPageBytes; !data.empty(); ++next_page_) {
    const std::string_view page = data.substr(0, kPageBytes);
    data.remove_prefix(page.size());
    pages_.push_back(next_page_);
    contents_.append(page).append(kPageBytes - page.size(), '\0');
    if (pages_.size() == kPagesPerBatch) RETURN_IF_ERROR(StorePages());
    if (changes_.size() >= kChangesPerTreeUpdate) RETURN_IF_ERROR(StoreTree());
  }
  return OkStatus();
}

StatusOr<WrittenVolume> VolumeWriter::Finish() {
  RETURN_IF_ERROR(StorePages());
  RETURN_IF_ERROR(StoreTree());
  return result_;
}

Status VolumeWriter::StorePages() {
  std::vector<Object> objects(pages_.size());
  ParallelFor(objects.size(), storage::ThreadsFor(objects.size()), [&](size_t i) {
    const std::string_view page = std::string_view(contents_).substr(i * kPageBytes, kPageBytes);
    objects[i] = {storage::PageId(page), page};
  });

  // A page that was written is often the same as before.
  std::vector<Object> changed;
  Volume& volume = result_.volume;
  for (size_t i = 0; i < objects.size(); ++i) {
    ASSIGN_OR_RETURN(const ObjectId before, volumes_.PageAt(volume, pages_[i]));
    if (before == objects[i].id) continue;
    if (before.zero()) ++volume.data_pages;
    if (objects[i].id.zero()) --volume.data_pages;
    changed.push_back(objects[i]);
    changes_.push_back({pages_[i], objects[i].id});
  }
  ASSIGN_OR_RETURN(const uint64_t added_bytes, volumes_.store().Put(changed));
  result_.added_bytes += added_bytes;
  result_.changed_pages += changed.size();
  pages_.clear();
  contents_.clear();
  return OkStatus();
}

Status VolumeWriter::StoreTree() {
  if (changes_.empty()) return OkStatus();
  std::vector<NewNode> made;
  Volume& volume = result_.volume;
  ASSIGN_OR_RETURN(volume.root, Apply(volume.root, volume.height(), changes_, made));
  std::vector<Object> objects;
  objects.reserve(made.size());
  for (const NewNode& node : made) objects.push_back({node.id, node.content});
  ASSIGN_OR_RETURN(const uint64_t added_bytes, volumes_.store().Put(objects));
  result_.added_bytes += added_bytes;
  changes_.clear();
  return OkStatus();
}

// The id of the subtree `id` with `changes`, which all lie under it.
StatusOr<ObjectId> VolumeWriter::Apply(const ObjectId& id, int level,
                                       std::span<const Change> changes,
                                       std::vector<NewNode>& made) {
  if (level == 0) return changes.front().id;
  ASSIGN_OR_RETURN(const std::shared_ptr<const Node> before, volumes_.LoadNode(id));
  auto node = std::make_shared<Node>(*before);
  const auto child_of = [level](const Change& change) {
    return change.page / PagesUnder(level - 1) % kFanOut;
  };
  while (!changes.empty()) {
    const size_t child = child_of(changes.front());
    const size_t count =
        std::partition_point(changes.begin(), changes.end(),
                             [&](const Change& c) { return child_of(c) == child; }) -
        changes.begin();
    ASSIGN_OR_RETURN((*node)[child], Apply((*node)[child], level - 1, changes.first(count), made));
    changes = changes.subspan(count);
  }
  if (std::all_of(node->begin(), node->end(), std::mem_fn(&ObjectId::zero))) return ObjectId();
  std::string content = EncodeNode(*node);
  const ObjectId new_id = ObjectId::Of(content);
  volumes_.cache().Insert(new_id, std::move(node));
  made.push_back({new_id, std::move(content)});
  return new_id;
}

}  // namespace snapvm::snapshot
