#include "server/sharing/blocks.h"

#include <algorithm>

#include "base/mutex.h"
#include "base/parallel.h"
#include "proto/errors.h"
#include "server/records/tables.h"
#include "storage/remote/pack.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kMaxRunBytes = 4 * kMiB;
constexpr size_t kRunsAtOnce = 6;

StatusOr<std::string> ReadBlocks(const Ledger& ledger, const std::string& path, Extent part,
                                 storage::Transfer& transfer) {
  if (part.size == 0 || part.size > kMaxRunBytes) {
    return storage::BucketDamaged(path, "is listed with a block of an impossible size");
  }
  return ledger.bucket()->ReadPart(path, part, transfer);
}

// The objects point into `content`.
StatusOr<std::vector<storage::Object>> OpenBlock(const Ledger& ledger, const std::string& path,
                                                 std::string_view sealed, std::string& content) {
  ASSIGN_OR_RETURN(content, ledger.sealer().Open(path, sealed, storage::kBlockBytes));
  return storage::ObjectsInBlock(path, content);
}

StatusOr<std::string_view> ContentOf(const std::vector<storage::Object>& objects,
                                     const std::string& path, const storage::ObjectId& id) {
  const auto found = std::ranges::find(objects, id, &storage::Object::id);
  if (found != objects.end()) return found->content;
  return storage::BucketDamaged(path, Cat("lacks the page ", Hex(id.bytes())));
}

Status Keep(storage::Store& store, const std::vector<storage::Object>& objects) {
  const storage::Guard guard = store.TakeGuard();
  return store.Put(objects).status();
}

}  // namespace

StatusOr<std::string> FetchObject(storage::Store& store, const Ledger& ledger,
                                  const records::Place& place, const storage::ObjectId& id,
                                  storage::Transfer& transfer) {
  const std::string path = storage::PackPath(place.pack());
  ASSIGN_OR_RETURN(const std::string sealed,
                   ReadBlocks(ledger, path, {place.offset(), place.size_bytes()}, transfer));
  std::string block;
  ASSIGN_OR_RETURN(const auto objects, OpenBlock(ledger, path, sealed, block));
  ASSIGN_OR_RETURN(const std::string_view content, ContentOf(objects, path, id));
  // Its arrival stays on record until it is stored. And a collection must run on a full volume.
  Keep(store, objects).IgnoreError();
  return std::string(content);
}

void BlockQueue::Add(const records::Place& place, const storage::ObjectId& id) {
  wanted_[{place.pack(), place.offset(), place.size_bytes()}].push_back(id);
}

Status BlockQueue::Fetch() {
  const Wanted wanted = std::exchange(wanted_, {});
  std::vector<Wanted::const_iterator> starts;
  uint64_t end = 0;
  for (auto block = wanted.begin(); block != wanted.end(); ++block) {
    const auto& [pack, offset, size] = block->first;
    if (starts.empty() || pack != std::get<0>(starts.back()->first) || offset != end ||
        offset + size - std::get<1>(starts.back()->first) > kMaxRunBytes) {
      starts.push_back(block);
    }
    end = offset + size;
  }
  starts.push_back(wanted.end());

  Mutex mutex;  // Guards `damage` and `failure`.
  Status damage;
  Status failure;
  ParallelFor(starts.size() - 1, kRunsAtOnce, [&](size_t i) {
    if (const MutexLock lock(mutex); !failure.ok()) return;
    const Status status = FetchRun(starts[i], starts[i + 1]);
    const MutexLock lock(mutex);
    (ReasonOf(status) == v1::REMOTE_DAMAGED ? damage : failure).Update(status);
  });
  return failure.ok() ? damage : failure;
}

Status BlockQueue::FetchRun(Wanted::const_iterator first, Wanted::const_iterator end) {
  const std::string path = storage::PackPath(std::get<0>(first->first));
  const uint64_t start = std::get<1>(first->first);
  const auto& [same_pack, last_offset, last_size] = std::prev(end)->first;
  ASSIGN_OR_RETURN(const std::string run,
                   ReadBlocks(ledger_, path, {start, last_offset + last_size - start}, transfer_));
  Status damage;
  for (std::string content; first != end; ++first) {
    const auto& [pack, offset, size] = first->first;
    const auto objects =
        OpenBlock(ledger_, path, std::string_view(run).substr(offset - start, size), content);
    damage.Update(objects.status());
    if (!objects.ok()) continue;
    RETURN_IF_ERROR(Keep(store_, *objects));
    for (const auto& id : first->second) damage.Update(ContentOf(*objects, path, id).status());
  }
  return damage;
}

}  // namespace snapvm::server
