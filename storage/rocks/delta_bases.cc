#include "storage/rocks/delta_bases.h"

#include "storage/delta.h"

namespace snapvm::storage {
namespace {

// Reading a base costs half as much as storing a page. So after this many in a row saved little, as
// when a guest overwrites a file, ever fewer are read.
constexpr int kFailuresBeforeSkipping = 3;
constexpr int kFirstSkips = 8;
constexpr int kLaterSkips = 64;

}  // namespace

DeltaBases::Chooser::Choice DeltaBases::Chooser::Choose(const Object& object) {
  std::shared_ptr<const Version> base = FindPrevious(object.previous);
  if (base == nullptr || base->place.run < first_run_) return {};
  if (base->chain_length == kMaxChainLength) {
    StatusOr<Version> root = bases_.runs_.Read(base->root);
    if (!root.ok()) return {};
    base = std::make_shared<const Version>(*std::move(root));
  }
  const size_t max_bytes = MaxUsefulDeltaBytes(object.content);
  std::optional<std::string> bytes = MakeDelta(base->content, object.content, max_bytes);
  if (object.content.size() < kPageBytes || (bytes && bytes->size() <= max_bytes / 3)) {
    failures_ = skips_left_ = 0;
  } else if (++failures_ >= kFailuresBeforeSkipping) {
    skips_left_ = failures_ == kFailuresBeforeSkipping ? kFirstSkips : kLaterSkips;
  }
  // An empty slot is no delta, so an object that equals its root is stored whole.
  if (!bytes || bytes->empty()) return {.compared = true};
  return {Delta{*std::move(bytes), base->place, base->root, base->chain_length + 1}, true};
}

std::shared_ptr<const Version> DeltaBases::Chooser::FindPrevious(const ObjectId& id) {
  if (id.zero()) return nullptr;
  if (std::shared_ptr<const Version> cached = bases_.latest_.Find(id)) return cached;
  if (skips_left_ > 0) {
    --skips_left_;
    return nullptr;
  }
  std::optional<Version> read = bases_.objects_.FindVersion(id);
  return read ? std::make_shared<const Version>(*std::move(read)) : nullptr;
}

void DeltaBases::Remember(const Object& object, Version version) {
  latest_.Erase(object.previous);
  latest_.Insert(object.id, std::make_shared<const Version>(std::move(version)),
                 object.content.size());
}

Guard DeltaBases::Exclude(const std::function<uint64_t()>& last_run) {
  first_run_ = UINT64_MAX;
  choosers_.AwaitFirst(choosers_.count(), kNoDeadline);
  first_run_ = last_run() + 1;
  return {this, [this](const void*) {
            // The collection may have emptied these slots, or changed their chains.
            latest_.Clear();
            first_run_ = 0;
          }};
}

}  // namespace snapvm::storage
