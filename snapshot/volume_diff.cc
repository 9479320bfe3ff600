#include "snapshot/volume_diff.h"

#include <algorithm>

namespace snapvm::snapshot {
namespace {

using storage::ObjectId;

struct Search {
  Volumes& volumes;
  uint64_t end_page;
  size_t max_steps;
  size_t nodes = 0;
  std::vector<Extent> extents;

  Status Compare(const ObjectId& first, const ObjectId& second, int level, uint64_t page) {
    if (first == second || page >= end_page) return OkStatus();
    if (level == 0 || first.zero() || second.zero() || ++nodes + extents.size() > max_steps) {
      AppendExtent(extents,
                   {page * kPageBytes, std::min(PagesUnder(level), end_page - page) * kPageBytes});
      return OkStatus();
    }
    ASSIGN_OR_RETURN(const std::shared_ptr<const Node> ours, volumes.LoadNode(first));
    ASSIGN_OR_RETURN(const std::shared_ptr<const Node> theirs, volumes.LoadNode(second));
    for (size_t i = 0; i < kFanOut; ++i) {
      RETURN_IF_ERROR(
          Compare((*ours)[i], (*theirs)[i], level - 1, page + i * PagesUnder(level - 1)));
    }
    return OkStatus();
  }
};

// The node at `level` that has the volume's first page under it.
StatusOr<ObjectId> FirstNode(Volumes& volumes, const Volume& volume, int level) {
  ObjectId id = volume.root;
  for (int height = volume.height(); height > level; --height) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const Node> node, volumes.LoadNode(id));
    id = node->front();
  }
  return id;
}

}  // namespace

StatusOr<std::vector<Extent>> ChangedExtents(Volumes& volumes, const Volume& first,
                                             const Volume& second, size_t max_steps) {
  const int level = std::min(first.height(), second.height());
  ASSIGN_OR_RETURN(const ObjectId ours, FirstNode(volumes, first, level));
  ASSIGN_OR_RETURN(const ObjectId theirs, FirstNode(volumes, second, level));
  const uint64_t common = std::min(first.pages(), second.pages());
  const uint64_t rest = std::max(first.pages(), second.pages()) - common;
  Search search{volumes, common, max_steps};
  RETURN_IF_ERROR(search.Compare(ours, theirs, level, 0));
  if (rest > 0) AppendExtent(search.extents, {common * kPageBytes, rest * kPageBytes});
  return std::move(search.extents);
}

}  // namespace snapvm::snapshot
