#include "snapshot/tracer.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "snapshot/blob.h"
#include "storage/upkeep.h"

namespace snapvm::snapshot {
namespace {

using storage::ObjectId;

size_t BucketsFor(const storage::StoreStats& stats, uint64_t affordable) {
  constexpr uint64_t kMinBuckets = 1024;
  return std::max<uint64_t>(1, std::min(stats.pages + stats.nodes + kMinBuckets, affordable));
}

Roots RootsIn(const records::System& system) { return RootsOf(system); }

Roots RootsIn(const records::CommandTable& table) {
  Roots roots;
  for (const records::Command& command : table.commands()) roots.Add(command);
  return roots;
}

}  // namespace

Tracer::Tracer(storage::Store& store, Pages pages, uint64_t memory_bytes, Reach reach)
    : store_(store),
      volumes_(store, 0),
      pages_(pages),
      reach_(std::move(reach)),
      multiplier_(ObjectId::Hash()(ObjectId::FromBytes(RandomBytes(ObjectId::kBytes))) | 1),
      whole_(BucketsFor(store.Stats(), memory_bytes / sizeof(Bucket))) {}

Status Tracer::Trace(const Roots& roots) {
  for (const records::Volume& volume : roots.volumes) RETURN_IF_ERROR(TraceVolume(volume));
  RETURN_IF_ERROR(TraceNested<records::System>(roots.system));
  return TraceNested<records::CommandTable>(roots.commands);
}

template <typename Message>
Status Tracer::TraceNested(const records::Blob& blob) {
  if (!blob.has_volume() && blob.content().empty()) return OkStatus();
  // The hash of 32 bytes, which no page or node is.
  const ObjectId name = ObjectId::Of(
      ObjectId::Of(Cat(Message::descriptor()->name(), blob.SerializeAsString())).bytes());
  if (Recall(name)) return OkStatus();
  RETURN_IF_ERROR(TraceVolume(blob.volume()));
  Message message;
  RETURN_IF_ERROR(ReadBlob(volumes_, blob, message));
  for (const records::Volume& volume : RootsIn(message).volumes) {
    RETURN_IF_ERROR(TraceVolume(volume));
  }
  Remember(name);
  return OkStatus();
}

Status Tracer::TraceVolume(const records::Volume& record) {
  ASSIGN_OR_RETURN(const Volume volume, FromRecord(record));
  return TraceTree(volume.root, volume.height());
}

Status Tracer::TraceTree(const ObjectId& id, int level) {
  if (id.zero() || Recall(id)) return OkStatus();
  if (known_) {
    ASSIGN_OR_RETURN(const bool known, known_(id));
    if (known) return OkStatus();
  }
  if (level == 0) {
    RETURN_IF_ERROR(TracePage(id));
  } else {
    ASSIGN_OR_RETURN(const std::string content, store_.Get(id));
    ASSIGN_OR_RETURN(const Node node, DecodeNode(content));
    for (const ObjectId& child : node) RETURN_IF_ERROR(TraceTree(child, level - 1));
  }
  RETURN_IF_ERROR(reach_(id));
  Remember(id);
  return OkStatus();
}

Status Tracer::TracePage(const ObjectId& id) {
  if (pages_ == Pages::kLocate) {
    RETURN_IF_ERROR(store_.upkeep().Locate(id).status());
  } else if (pages_ == Pages::kRead) {
    ASSIGN_OR_RETURN(const std::string content, store_.Get(id));
    if (content.size() != kPageBytes) {
      return Error(v1::STORE_DAMAGED, "the store is damaged: a volume has a node for a page");
    }
  }
  return OkStatus();
}

Tracer::Bucket& Tracer::BucketFor(const ObjectId& id) {
  return whole_[(ObjectId::Hash()(id) * multiplier_ >> 32) % whole_.size()];
}

bool Tracer::Recall(const ObjectId& id) {
  Bucket& bucket = BucketFor(id);
  auto* const found = std::ranges::find(bucket, id);
  if (found == bucket.end()) return false;
  std::rotate(bucket.begin(), found, found + 1);
  return true;
}

void Tracer::Remember(const ObjectId& id) {
  Bucket& bucket = BucketFor(id);
  std::shift_right(bucket.begin(), bucket.end(), 1);
  bucket[0] = id;
}

}  // namespace snapvm::snapshot
