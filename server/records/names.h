// Reserving a name from the check that it is free until the commit that takes it.
#pragma once

#include <string>

#include "server/core/lease.h"
#include "server/records/database.h"

namespace snapvm::server {

// `kind` is "session" or "snapshot", which share one set of names so that a ref means one thing.
// NAME_IN_USE if the name is taken, or being taken.
StatusOr<Lease> ReserveName(Database& db, std::string_view kind, const std::string& name);

// `name` is NAME or TOKEN/NAME. With `replace`, an image may have it.
StatusOr<Lease> ReserveImageName(Database& db, const std::string& name, bool replace = false);

// Whether `name` is 8 or more digits that begin a snapshot's id. In a ref a name comes first, so it
// would put a clean snapshot in the way of one whose id an auditor takes from the log. Ids are
// random, so none can be foreseen.
StatusOr<bool> ShadowsSnapshotId(Database& db, const std::string& name);

}  // namespace snapvm::server
