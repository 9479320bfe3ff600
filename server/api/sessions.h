// The calls on one session as a whole. snapvm/v1/session.proto says what each does.
#pragma once

#include <functional>
#include <string_view>

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/validation.h"
#include "server/records/database.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/records/tables.h"
#include "server/session/ownership.h"
#include "server/session/purge.h"
#include "server/session/registry.h"
#include "server/session/session.h"

namespace snapvm::server {

// Thread-safe.
class SessionApi {
 public:
  SessionApi(Database& db, Requests& requests, SessionRegistry& sessions, Purger& purger,
             const Ownership& ownership)
      : db_(db), requests_(requests), sessions_(sessions), purger_(purger), ownership_(ownership) {}

  Status Get(const Caller& caller, const v1::GetSessionRequest& in, v1::Session& out);
  Status List(const Caller& caller, const v1::ListSessionsRequest& in,
              v1::ListSessionsResponse& out);
  Status Update(const Caller& caller, const v1::UpdateSessionRequest& in, v1::Session& out);
  Status Pause(const Caller& caller, const v1::PauseSessionRequest& in, v1::Session& out);
  Status Resume(const Caller& caller, const v1::ResumeSessionRequest& in, v1::Session& out);
  Status Rewind(const Caller& caller, const v1::RewindSessionRequest& in,
                v1::RewindSessionResponse& out);
  Status Delete(const Caller& caller, const v1::DeleteSessionRequest& in,
                v1::DeleteSessionResponse& out);
  Status Purge(const Caller& caller, const v1::PurgeSessionRequest& in);

 private:
  Status ListIndex(LinkTable index, std::string_view prefix, const PageRequest& page,
                   const Labels& selector, v1::ListSessionsResponse& out);
  StatusOr<v1::Session> WithLease(v1::Session session);

  // Changes a session unless this is a retry, and answers with the session.
  template <typename Message>
  Status Change(const Caller& caller, const Message& in, v1::Session& out,
                const std::function<Status(Session&, const Request&)>& change);

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  Purger& purger_;
  const Ownership& ownership_;
};

}  // namespace snapvm::server
