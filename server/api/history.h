// The calls that read a session's steps and events. snapvm/v1/session.proto says what each does.
#pragma once

#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/core/streams.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class HistoryApi {
 public:
  HistoryApi(Database& db, SessionRegistry& sessions, const ShutdownFlag& shutdown)
      : db_(db), sessions_(sessions), shutdown_(shutdown) {}

  Status GetStep(const Caller& caller, const v1::GetStepRequest& in, v1::Step& out);
  Status ListSteps(const Caller& caller, const v1::ListStepsRequest& in,
                   v1::ListStepsResponse& out);
  Status ListEvents(const Caller& caller, const v1::ListEventsRequest& in,
                    v1::ListEventsResponse& out, const ClientCall& client);

 private:
  Database& db_;
  SessionRegistry& sessions_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
