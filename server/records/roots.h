// Every record that names objects. One that is left out here loses them to the next collection.
#pragma once

#include <functional>
#include <string>

#include "server/records/tables.h"
#include "snapshot/collector.h"
#include "snapvm/store/v1/chain.pb.h"

namespace snapvm::server {

// Visits each session's snapshots in their order, which is the quickest to trace. One that cannot
// be read is passed on as its error, perhaps twice.
Status ForEachSnapshot(const snapshot::Records& records,
                       const std::function<Status(const std::string& id,
                                                  const StatusOr<store::v1::Snapshot>&)>& visit);

// Its commands and inputs, and not its snapshots.
snapshot::Roots RootsOfEntry(const store::v1::Entry& entry);

// The commands and inputs of one session or, with an empty id, of all.
Status ForEachRootOfSteps(const snapshot::Records& records, const std::string& session_id,
                          const snapshot::RootSink& sink);

// All, but for the snapshots that are `left_out`. STORE_DAMAGED if a record that others need is
// gone.
Status ForEachRoot(const snapshot::Records& records,
                   const std::function<bool(const std::string& snapshot_id)>& left_out,
                   const snapshot::RootSink& sink);

// Whether the session's latest snapshot must be in the store.
bool NeedsHead(const v1::Session& session);

snapshot::Roots RootsOfArrival(const records::Arrival& arrival);

}  // namespace snapvm::server
