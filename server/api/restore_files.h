// SessionService.RestoreFiles: putting files back while processes go on.
#pragma once

#include <set>
#include <string>

#include "base/mutex.h"
#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/streams.h"
#include "server/disk/readers.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class RestoreApi {
 public:
  RestoreApi(Database& db, Requests& requests, SessionRegistry& sessions, DiskReaders& readers)
      : db_(db), requests_(requests), sessions_(sessions), readers_(readers) {}

  // Whatever it refuses, it refuses before there is a step. A step that fails, as on a full disk,
  // may have restored some of the files.
  Status Restore(const Caller& caller, const v1::RestoreFilesRequest& in,
                 v1::RestoreFilesResponse& out, const ClientCall& client);

 private:
  // A second restore would change the files that the first has compared.
  StatusOr<Lease> ExcludeOthers(const Session& session);

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  DiskReaders& readers_;

  Mutex mutex_;
  std::set<std::string> restoring_ ABSL_GUARDED_BY(mutex_);  // Sessions' ids.
};

}  // namespace snapvm::server
