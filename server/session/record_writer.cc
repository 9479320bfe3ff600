#include "server/session/record_writer.h"

#include <optional>

namespace snapvm::server {

StatusOr<records::Session> RecordWriter::Finish(SessionChange& change) {
  ASSIGN_OR_RETURN(records::Session record, change.Finish());
  const std::string tenant = TenantOf(record.info());
  if (record.info().throw_away()) {
    stored_bytes_.ChargeUntilCollected(tenant, change.added_bytes());
  } else {
    stored_bytes_.Charge(tenant, change.added_bytes(), &change.transaction());
  }
  return record;
}

Status RecordWriter::Commit(const snapshot::Transaction& transaction) {
  RETURN_IF_ERROR(catalog_.Commit(transaction));
  const std::string prefix(snapshot::kEvents.prefix);
  const storage::Batch& batch = transaction.batch();
  for (auto entry = batch.lower_bound(prefix);
       entry != batch.end() && entry->first.starts_with(prefix); ++entry) {
    const std::optional<std::string>& value = entry->second;
    if (v1::Event event; value && event.ParseFromString(*value)) metrics_.CountEvent(event);
  }
  return OkStatus();
}

void RecordWriter::Charge(const std::string& tenant, bool throw_away, uint64_t bytes) {
  throw_away ? stored_bytes_.ChargeUntilCollected(tenant, bytes)
             : stored_bytes_.Charge(tenant, bytes);
}

}  // namespace snapvm::server
