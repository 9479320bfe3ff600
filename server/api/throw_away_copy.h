// A machine to look around in, of which nothing is kept.
#pragma once

#include "server/access/quotas.h"
#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/records/database.h"
#include "server/session/purge.h"
#include "server/session/registry.h"
#include "server/session/session.h"
#include "snapvm/v1/inspection.pb.h"

namespace snapvm::server {

// Thread-safe.
class ThrowAwayCopies {
 public:
  ThrowAwayCopies(Database& db, Requests& requests, SessionRegistry& sessions, Quotas& quotas,
                  Purger& purger)
      : db_(db), requests_(requests), sessions_(sessions), quotas_(quotas), purger_(purger) {}

  // As InspectionService.OpenCopy: runs a session with `throw_away` set, which belongs to the
  // caller and counts against its quota. When the client's stream ends, so does the copy, with its
  // record.
  Status Serve(const Caller& caller, const StreamReader<v1::OpenCopyRequest>& read,
               const StreamWriter<v1::OpenCopyResponse>& write);

 private:
  void Close(Session& copy);

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  Quotas& quotas_;
  Purger& purger_;
};

}  // namespace snapvm::server
