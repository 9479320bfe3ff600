#include "clients/gateway/e2b/sandbox.h"

#include "base/text.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway {

bool IsPausedSandbox(const v1::Session& session) {
  return session.state() == v1::Session::FAILED ||
         session.pause_reason() == v1::Session::REQUESTED ||
         session.pause_reason() == v1::Session::STANDBY;
}

bool IsLive(const v1::Session& session) {
  return session.state() != v1::Session::REMOVED && session.state() != v1::Session::IMPORTED;
}

StatusOr<Sandbox> OpenSandbox(Call& call, const std::string& secret) {
  // After Sandbox.connect(), some releases of the Python SDK send only the sandbox's own token.
  if (call.sandbox_id.empty()) {
    const StatusOr<Caller> caller = call.Authenticate(secret);
    if (!caller.ok()) return AsGuestError(caller.status());
    call.sandbox_id = caller->token.scope().session();
  }
  if (call.sandbox_id.empty()) {
    return absl::InvalidArgumentError(
        "the request names no sandbox; send its id as E2b-Sandbox-Id, or its token as "
        "X-Access-Token");
  }
  ASSIGN_OR_RETURN(Client daemon, call.Daemon(secret));
  StatusOr<v1::Session> session = daemon.GetSession(call.sandbox_id);
  if (!session.ok()) return AsGuestError(session.status());
  RETURN_IF_ERROR(call.Admit(session->owner()));
  if (!IsLive(*session)) return AsGuestError(Error(v1::SESSION_NOT_FOUND, "it has been removed"));
  return Sandbox{std::move(daemon), *std::move(session)};
}

StatusOr<Sandbox> OpenSandbox(Call& call) {
  const std::string given = call.Header("X-Access-Token");
  ASSIGN_OR_RETURN(const std::string secret, given.empty() ? call.Key() : given);
  return OpenSandbox(call, secret);
}

Status AsGuestError(const Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  if (absl::IsUnavailable(status) ||
      (reason != v1::SESSION_NOT_FOUND && reason != v1::SESSION_PAUSED &&
       reason != v1::SESSION_FAILED)) {
    return status;
  }
  return WithHttpStatus(502, Error(absl::StatusCode::kUnavailable, reason,
                                   Cat("The sandbox was not found running: ", status.message())));
}

}  // namespace snapvm::gateway
