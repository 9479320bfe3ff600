// Checks a chain in the store, and then that the tables which calls read say the same.
#pragma once

#include <string>

#include "audit/bundle.h"
#include "audit/verifier.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/stored_records.h"

namespace snapvm::server {

// As AuditService.VerifyRecord, for a session that the caller sees or, with audit::kDaemonRecord as
// the id, for the daemon's record. `progress` is called often, and ends the work with an error.
StatusOr<v1::Verification> VerifyStoredRecord(Database& db, const Caller& caller,
                                              const std::string& id, audit::Verifier& verifier,
                                              bool read_pages, const audit::Progress& progress);

// Whether one record is whole, whoever signed it.
Status CheckStoredRecord(Database& db, const StoredRecords& stored, const std::string& id,
                         const audit::Progress& progress);

}  // namespace snapvm::server
