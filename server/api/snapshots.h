// The calls on snapshots. snapvm/v1/snapshot.proto says what each does.
#pragma once

#include <string>

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/purge.h"
#include "server/session/registry.h"
#include "snapvm/v1/snapshot.pb.h"

namespace snapvm::server {

// Thread-safe.
class SnapshotApi {
 public:
  SnapshotApi(Database& db, Requests& requests, SessionRegistry& sessions, Purger& purger)
      : db_(db), requests_(requests), sessions_(sessions), purger_(purger) {}

  Status Create(const Caller& caller, const v1::CreateSnapshotRequest& in, v1::Snapshot& out);
  Status Get(const Caller& caller, const v1::GetSnapshotRequest& in, v1::Snapshot& out);
  Status List(const Caller& caller, const v1::ListSnapshotsRequest& in,
              v1::ListSnapshotsResponse& out);
  Status Delete(const Caller& caller, const v1::DeleteSnapshotRequest& in);

 private:
  StatusOr<std::string> SourceId(const Caller& caller, const std::string& name_or_id);

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  Purger& purger_;
};

}  // namespace snapvm::server
