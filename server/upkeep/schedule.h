// Collections that nobody has asked for.
#pragma once

#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/upkeep/collection.h"

namespace snapvm::server {

// Collects by the collector's retention while the lease is held: at each `interval` if something
// may have become garbage, and sooner if the store outgrows its size. With zero, never.
Lease ScheduleCollections(Database& db, GarbageCollector& collector, const ShutdownFlag& shutdown,
                          Duration interval);

}  // namespace snapvm::server
