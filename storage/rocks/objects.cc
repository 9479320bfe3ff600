#include "storage/rocks/objects.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/rocks/records.h"

namespace snapvm::storage {
namespace {

constexpr char kTotalsKey[] = "totals";
constexpr size_t kRecentPuts = 32;

// `sign` is 1 or -1. A damaged object that was written again counts twice, so they are only close.
void Count(store::v1::Totals& totals, bool page, int64_t sign, uint64_t bytes) {
  const auto moved = [sign](uint64_t total, uint64_t by) {
    return sign > 0 ? total + by : total - std::min(total, by);
  };
  if (page) {
    totals.set_pages(moved(totals.pages(), 1));
    totals.set_page_bytes(moved(totals.page_bytes(), bytes));
  } else {
    totals.set_nodes(moved(totals.nodes(), 1));
    totals.set_node_bytes(moved(totals.node_bytes(), bytes));
  }
}

}  // namespace

Status RocksObjects::LoadTotals() {
  ASSIGN_OR_RETURN(const auto totals, RocksRecords(database_.db()).Read(kTotalsKey));
  const MutexLock lock(put_mutex_);
  if (!totals || totals_.ParseFromString(*totals)) return OkStatus();
  return Error(v1::STORE_DAMAGED, "the store is damaged: its totals cannot be read");
}

StatusOr<PutSizes> RocksObjects::Put(std::span<const Object> objects) {
  if (const MutexLock lock(marks_mutex_); marks_ != nullptr) {
    for (const Object& object : objects) marks_->Add(object.id);
  }
  const uint64_t puts_before = puts_;
  std::vector<std::pair<const Object*, std::string>> candidates;
  IdSet seen;
  PutSizes sizes;
  for (const Object& object : objects) {
    if (object.id.zero() || !seen.insert(object.id).second) continue;
    const std::optional<uint64_t> known_bytes = SizeOf(object.id);
    if (!known_bytes) candidates.emplace_back(&object, EncodeObject(object.content));
    sizes.alone_bytes +=
        ObjectId::kBytes + (known_bytes ? *known_bytes : candidates.back().second.size());
  }
  if (candidates.empty()) return sizes;

  const MutexLock lock(put_mutex_);
  store::v1::Totals totals = totals_;
  rocksdb::WriteBatch batch;
  for (const auto& [object, value] : candidates) {
    if (AddedSince(puts_before, object->id)) continue;
    RETURN_IF_ERROR(FromRocks(batch.Put(database_.objects(), object->id.bytes(), value)));
    sizes.added_bytes += ObjectId::kBytes + value.size();
    Count(totals, object->content.size() == kPageBytes, 1, value.size());
  }
  if (sizes.added_bytes == 0) return sizes;
  RETURN_IF_ERROR(WriteWithTotals(batch, totals, DiskSpace::Use::kObjects));
  recent_puts_.push_back(std::move(seen));
  if (recent_puts_.size() > kRecentPuts) recent_puts_.pop_front();
  ++puts_;
  return sizes;
}

StatusOr<std::string> RocksObjects::Get(const ObjectId& id) const {
  rocksdb::PinnableSlice value;
  const auto read = [&] { return database_.db().Get({}, database_.objects(), id.bytes(), &value); };
  rocksdb::Status status = read();
  if (status.IsNotFound() && source_ != nullptr) {
    ASSIGN_OR_RETURN(std::optional<std::string> fetched, source_->Fetch(id));
    if (fetched) return *std::move(fetched);
    status = read();  // It may have arrived meanwhile.
  }
  if (status.IsNotFound() || status.IsPathNotFound()) {
    return Error(v1::STORE_DAMAGED,
                 Cat("the store is damaged: page ", Hex(id.bytes()), " is missing",
                     status.IsNotFound() ? "" : Cat(": ", status.ToString())));
  }
  RETURN_IF_ERROR(FromRocks(status));
  StatusOr<std::string> content = DecodeObject(id, value.ToStringView());
  if (content.ok() && content->size() == kPageBytes) ++pages_read_;
  return content;
}

Guard RocksObjects::MarkWrites(Marks& marks) {
  MutexLock lock(marks_mutex_);
  SNAPVM_CHECK(marks_ == nullptr);
  marks_ = &marks;
  lock.unlock();
  return {this, [this](const void*) {
            const MutexLock done(marks_mutex_);
            marks_ = nullptr;
          }};
}

Status RocksObjects::DeleteUnmarked(std::span<const Location> locations, Garbage& garbage) {
  std::vector<bool> pages;
  for (const Location& location : locations) pages.push_back(IsPage(location));

  const MutexLock marking(marks_mutex_);
  const MutexLock putting(put_mutex_);
  SNAPVM_CHECK(marks_ != nullptr);
  store::v1::Totals totals = totals_;
  rocksdb::WriteBatch batch;
  for (size_t i = 0; i < locations.size(); ++i) {
    if (marks_->Has(locations[i].id)) continue;
    RETURN_IF_ERROR(FromRocks(batch.Delete(database_.objects(), locations[i].id.bytes())));
    Count(totals, pages[i], -1, locations[i].value_bytes);
    ++garbage.objects;
    garbage.bytes += locations[i].bytes();
  }
  return batch.Count() == 0 ? OkStatus() : WriteWithTotals(batch, totals, DiskSpace::Use::kFreeing);
}

void RocksObjects::Describe(StoreStats& stats) const {
  const MutexLock lock(put_mutex_);
  stats.pages = totals_.pages();
  stats.page_bytes = totals_.page_bytes();
  stats.nodes = totals_.nodes();
  stats.index_bytes = totals_.node_bytes() + (totals_.pages() + totals_.nodes()) * ObjectId::kBytes;
  stats.pages_read = pages_read_;
}

bool RocksObjects::Has(const ObjectId& id) const { return SizeOf(id).has_value(); }

// An object that cannot be read counts as missing, so that a good copy replaces it.
std::optional<uint64_t> RocksObjects::SizeOf(const ObjectId& id) const {
  rocksdb::PinnableSlice value;
  if (!database_.db().Get({}, database_.objects(), id.bytes(), &value).ok()) return std::nullopt;
  return value.size();
}

// Reads it only if its size could be a node's: an encoding, a mask of two bytes, and ids.
bool RocksObjects::IsPage(const Location& location) const {
  if (location.value_bytes % ObjectId::kBytes != 3 || location.value_bytes > kKiB) return true;
  rocksdb::PinnableSlice value;
  return database_.db().Get({}, database_.objects(), location.id.bytes(), &value).ok() &&
         IsCompressed(value.ToStringView());
}

// Whether another thread has added an object that was missing after so many puts. Only the totals
// would mind.
bool RocksObjects::AddedSince(uint64_t puts, const ObjectId& id) const {
  const uint64_t count = puts_ - puts;
  if (count > recent_puts_.size()) return Has(id);
  return std::any_of(recent_puts_.end() - static_cast<ptrdiff_t>(count), recent_puts_.end(),
                     [&](const IdSet& ids) { return ids.contains(id); });
}

Status RocksObjects::WriteWithTotals(rocksdb::WriteBatch& batch, const store::v1::Totals& totals,
                                     DiskSpace::Use use) {
  RETURN_IF_ERROR(
      FromRocks(batch.Put(kTotalsKey, EncodeRecord(kTotalsKey, totals.SerializeAsString()))));
  RETURN_IF_ERROR(database_.Write(batch, use, Database::Durability::kLogged));
  totals_ = totals;
  return OkStatus();
}

}  // namespace snapvm::storage
