// Checking the whole store, and naming what damage affects.
#pragma once

#include "server/records/database.h"
#include "snapvm/v1/store.pb.h"
#include "storage/upkeep.h"

namespace snapvm::server {

// Changes nothing. It fails only as `progress` does, or if another check goes on for too long.
StatusOr<v1::StoreCheck> CheckStore(Database& db, bool read_data,
                                    const storage::Progress& progress);

}  // namespace snapvm::server
