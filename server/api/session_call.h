// The start of every call that changes one session.
#pragma once

#include <memory>

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/records/request.h"
#include "server/session/registry.h"
#include "server/session/session.h"

namespace snapvm::server {

// The call's lock on its request id, and the session that it is about.
struct SessionCall {
  Request request;
  std::shared_ptr<Session> session;

  bool retry() const { return request.earlier().has_value(); }

  template <typename Message>
  static StatusOr<SessionCall> Open(Requests& requests, SessionRegistry& sessions,
                                    const Caller& caller, const Message& message) {
    SessionCall call;
    ASSIGN_OR_RETURN(call.request, requests.Open(caller, message));
    ASSIGN_OR_RETURN(call.session, sessions.Find(message.session(), call.request));
    return call;
  }
};

}  // namespace snapvm::server
