// When a path changed in a session.
#pragma once

#include <functional>
#include <string>

#include "server/disk/compare.h"
#include "server/disk/readers.h"
#include "server/records/database.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::server {

// Compares each snapshot that the session has stood on with the one before it, and passes `take`
// those in which the request's path differs, or may have.
Status ListPathChanges(Database& db, DiskReaders& readers, const DiskAccess& access,
                       const v1::Session& session, const v1::ListPathChangesRequest& request,
                       const DiskReaders::Take<v1::ListPathChangesResponse>& take);

}  // namespace snapvm::server
