// Verifying, exporting and importing records. snapvm/v1/audit.proto says what each does.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "audit/bundle.h"
#include "base/fd.h"
#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/core/streams.h"
#include "server/helper/process.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// verify.cc

// `progress` is called often, and ends the work with an error.
StatusOr<v1::Verification> VerifyRecord(Database& db, SessionRegistry& sessions,
                                        const Caller& caller,
                                        const v1::VerifyRecordRequest& request,
                                        const audit::Progress& progress);

Status ListDaemonEvents(Database& db, const v1::ListDaemonEventsRequest& in,
                        v1::ListDaemonEventsResponse& out);

// export.cc

StatusOr<v1::Bundle> ExportBundle(Database& db, SessionRegistry& sessions, const Caller& caller,
                                  const v1::ExportBundleRequest& request,
                                  const std::function<Status(std::string_view)>& sink);

// import.cc

// `file` is a scratch file that holds a bundle. The store gets no record of one that is refused,
// and no page either, unless it was signed with a wrong page in it or has taken over its reader.
StatusOr<v1::BundleImport> ImportBundle(Database& db, SessionRegistry& sessions,
                                        HelperLauncher& helpers, const Caller& caller,
                                        const Fd& file, uint64_t size_bytes, const v1::Trust& trust,
                                        const audit::Progress& progress);

// receive.cc

// The same, for a bundle that a client sends.
StatusOr<v1::BundleImport> ReceiveBundle(Database& db, SessionRegistry& sessions,
                                         HelperLauncher& helpers, const ShutdownFlag& shutdown,
                                         const Caller& caller,
                                         const StreamReader<v1::ImportBundleRequest>& read,
                                         const audit::Progress& progress);

}  // namespace snapvm::server
