// Verifying, exporting and importing records. snapvm/v1/audit.proto says what each does.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "audit/bundle.h"
#include "base/fd.h"
#include "server/session/registry.h"

namespace snapvm::server {

class StoredRecords;

// verify.cc

// `progress` is called often, and ends the work with an error.
StatusOr<v1::Verification> VerifyRecord(Sessions& sessions, const Caller& caller,
                                        const v1::VerifyRecordRequest& request,
                                        const audit::Progress& progress);

// Whether one record is whole, whoever signed it: a session's by its id, or the daemon's.
Status CheckStoredRecord(Context& context, const StoredRecords& stored, const std::string& id,
                         const audit::Progress& progress);

// export.cc

StatusOr<v1::Bundle> ExportBundle(Sessions& sessions, const Caller& caller,
                                  const v1::ExportBundleRequest& request,
                                  const std::function<Status(std::string_view)>& sink);

// import.cc

// `file` is a scratch file that holds a bundle. The store gets nothing of one that is refused.
StatusOr<v1::BundleImport> ImportBundle(Sessions& sessions, const Caller& caller, const Fd& file,
                                        uint64_t size_bytes, const v1::Trust& trust,
                                        const audit::Progress& progress);

// admission.cc

// BUNDLE_INVALID unless all in `sealed` is within the limits that this daemon sets for its own
// sessions, on which the rest of the daemon relies.
Status CheckAdmissible(const audit::SealedEntry& sealed);

// The same for a snapshot by itself, with no particular reason.
Status CheckAdmissible(const records::Snapshot& snapshot);

}  // namespace snapvm::server
