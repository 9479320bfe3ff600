// Sessions' records in a bucket: runs of entries, byte for byte as they were stored.
#pragma once

#include <functional>
#include <vector>

#include "audit/entry.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

// How many entries of its record the bucket has. 0 if its head is malformed.
uint64_t EntriesOf(const records::SharedSession& session);

// Sends the entries from `first` to `last` of a record in the store, and passes each to `visit`.
// They count once the result is in the ledger.
StatusOr<std::vector<records::Segment>> SendEntries(
    const snapshot::Catalog& catalog, const RemoteHandle& handle, const std::string& session_id,
    uint64_t first, uint64_t last, const std::function<Status(const audit::SealedEntry&)>& visit);

// Passes on the entries from `first` to `last`, unchecked.
Status FetchEntries(const RemoteHandle& handle, const std::string& session_id, uint64_t first,
                    uint64_t last, const std::function<Status(records::StoredEntry)>& take);

}  // namespace snapvm::server
