#include "storage/rocks/totals.h"

#include <algorithm>

#include "proto/errors.h"
#include "storage/rocks/records.h"

namespace snapvm::storage {
namespace {

constexpr char kTotalsKey[] = "totals";

uint64_t Moved(uint64_t total, int64_t by) {
  return std::max<int64_t>(0, static_cast<int64_t>(total) + by);
}

}  // namespace

uint64_t ObjectBatch::NewRunNumber() {
  totals_.set_runs(totals_.runs() + 1);
  return totals_.runs();
}

void ObjectBatch::Count(bool pages, int64_t objects, int64_t bytes) {
  if (pages) {
    totals_.set_pages(Moved(totals_.pages(), objects));
    totals_.set_page_bytes(Moved(totals_.page_bytes(), bytes));
  } else {
    totals_.set_nodes(Moved(totals_.nodes(), objects));
    totals_.set_node_bytes(Moved(totals_.node_bytes(), bytes));
  }
}

Status RocksTotals::Load() {
  ASSIGN_OR_RETURN(const auto totals, RocksRecords(database_.db()).Read(kTotalsKey));
  const MutexLock lock(mutex_);
  if (!totals || totals_.ParseFromString(*totals)) return OkStatus();
  return Error(v1::STORE_DAMAGED, "the store is damaged: its totals cannot be read");
}

Status RocksTotals::Write(DiskSpace::Use use, const std::function<Status(ObjectBatch&)>& fill) {
  const MutexLock lock(mutex_);
  ObjectBatch batch(totals_);
  RETURN_IF_ERROR(fill(batch));
  if (batch.changes_.Count() == 0) return OkStatus();
  // A write that fails may have reached the log.
  totals_.set_runs(batch.totals_.runs());
  RETURN_IF_ERROR(FromRocks(
      batch.changes_.Put(kTotalsKey, EncodeRecord(kTotalsKey, batch.totals_.SerializeAsString()))));
  RETURN_IF_ERROR(database_.Write(batch.changes_, use, Database::Durability::kLogged));
  totals_ = batch.totals_;
  return OkStatus();
}

store::v1::Totals RocksTotals::Get() const {
  const MutexLock lock(mutex_);
  return totals_;
}

}  // namespace snapvm::storage
