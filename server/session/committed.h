// Counts events where they are sure to be durable: in the transaction that has committed them.
#pragma once

#include <optional>
#include <string>

#include "server/core/metrics.h"
#include "snapshot/catalog.h"

namespace snapvm::server {

inline void CountCommitted(const snapshot::Transaction& transaction, Metrics& metrics) {
  const std::string prefix(snapshot::kEvents.prefix);
  const storage::Batch& batch = transaction.batch();
  for (auto entry = batch.lower_bound(prefix);
       entry != batch.end() && entry->first.starts_with(prefix); ++entry) {
    const std::optional<std::string>& value = entry->second;
    if (v1::Event event; value && event.ParseFromString(*value)) metrics.CountEvent(event);
  }
}

}  // namespace snapvm::server
