#include "audit/received_objects.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "snapshot/node.h"

namespace snapvm::audit {
namespace {

constexpr size_t kObjectsPerStoreJob = 512;
constexpr size_t kObjectsPerPut = 64;

}  // namespace

Status InvalidReport(std::string_view what) {
  return Error(v1::BUNDLE_INVALID, Cat("the bundle's reader passed on ", what,
                                       "; the bundle may have been made to attack it"));
}

Status ReceivedObjects::Add(const reader::BundleReport::Objects& objects, std::string contents) {
  const auto payload = std::make_shared<const std::string>(std::move(contents));
  std::string_view ids = objects.ids();
  if (ids.size() != 2 * Hash::kBytes * objects.sizes_size()) {
    return InvalidReport("objects without their ids");
  }
  std::string_view rest = *payload;
  for (const uint32_t size : objects.sizes()) {
    const std::string_view content = rest.substr(0, size);
    rest.remove_prefix(content.size());
    if (content.size() != size || (size != kPageBytes && !snapshot::DecodeNode(content).ok())) {
      return InvalidReport("an object that is neither a page nor a node");
    }
    RETURN_IF_ERROR(AddOne({Hash::FromBytes(ids.substr(0, Hash::kBytes)), content,
                            Hash::FromBytes(ids.substr(Hash::kBytes, Hash::kBytes))},
                           payload));
    ids.remove_prefix(2 * Hash::kBytes);
  }
  // Or a batch of small objects could keep hundreds of large payloads in memory.
  return rest.empty() ? OkStatus() : InvalidReport("bytes that belong to no object");
}

Status ReceivedObjects::AddOne(storage::Object object,
                               const std::shared_ptr<const std::string>& payload) {
  if (object.id.zero() || index_.Find(object.id) || index_.size() >= max_objects_) {
    return InvalidReport("more objects than there can be");
  }
  // A store makes a delta only against what an earlier Put has added.
  if (const std::optional<ObjectTable::Value> base = index_.Find(object.previous)) {
    if (base->second > jobs_.started()) RETURN_IF_ERROR(StartJob());
    batch_needs_jobs_ = std::max(batch_needs_jobs_, base->second);
  } else if (!image_.Find(object.previous)) {
    // The size of a delta against any other object would tell what that one holds.
    object.previous = {};
  }
  RETURN_IF_ERROR(
      index_.Insert(object.id, {object.content.size() == kPageBytes, jobs_.started() + 1}));
  batch_.objects.push_back(object);
  if (batch_.payloads.empty() || batch_.payloads.back() != payload) {
    batch_.payloads.push_back(payload);
  }
  return batch_.objects.size() < kObjectsPerStoreJob ? OkStatus() : StartJob();
}

Status ReceivedObjects::Finish() {
  RETURN_IF_ERROR(StartJob());
  return jobs_.TakeAll();
}

Status ReceivedObjects::StartJob() {
  RETURN_IF_ERROR(jobs_.TakeFirst(std::exchange(batch_needs_jobs_, 0)));
  return jobs_.Add([this, batch = std::exchange(batch_, {})] { return Store(batch.objects); });
}

Status ReceivedObjects::Store(std::span<const storage::Object> objects) const {
  while (!objects.empty()) {
    const auto some = objects.first(std::min(kObjectsPerPut, objects.size()));
    objects = objects.subspan(some.size());
    for (const storage::Object& object : some) {
      if (Hash::Of(object.content) == object.id) continue;
      return Error(v1::BUNDLE_INVALID, Cat("the bundle is damaged: its page ",
                                           Hex(object.id.bytes()), " does not match its hash"));
    }
    RETURN_IF_ERROR(put_(some));
  }
  return OkStatus();
}

}  // namespace snapvm::audit
