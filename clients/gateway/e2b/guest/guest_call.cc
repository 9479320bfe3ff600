#include "clients/gateway/e2b/guest/guest_call.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "base/thread.h"
#include "clients/gateway/e2b/guest/known_sandboxes.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr int kDefaultKeepAliveSeconds = 90;

StatusOr<std::string> UserOf(const Call& call, const Sandbox& sandbox) {
  constexpr absl::string_view kScheme = "Basic ";
  const std::string header = call.Header("Authorization");
  if (!absl::StartsWithIgnoreCase(header, kScheme)) return sandbox.default_user();
  std::string login;
  if (!absl::Base64Unescape(header.substr(kScheme.size()), &login)) {
    return absl::UnauthenticatedError("the user in 'Authorization: Basic' is not in base64");
  }
  const std::string user = login.substr(0, login.find(':'));
  return user.empty() ? sandbox.default_user() : user;
}

Status RunWithTimer(GuestCall& call, const Method& method, Duration timeout) {
  const Deadline deadline = After(timeout);
  const auto cancel = [deadline, daemon = call.sandbox.daemon](const std::stop_token& stop) {
    if (SleepUntil(deadline, stop)) daemon.Cancel();
  };
  ASSIGN_OR_RETURN(const std::jthread timer, StartThread("rpc-timeout", cancel));
  const Status status = method(call);
  if (status.ok() || Clock::now() < deadline) return status;
  return absl::DeadlineExceededError(Cat("the call timed out after ", FormatDuration(timeout)));
}

Status RunMethod(Rpc& rpc, StatusOr<Sandbox> sandbox, const Method& method) {
  RETURN_IF_ERROR(sandbox.status());
  RETURN_IF_ERROR(CheckCanRun(sandbox->session));
  ASSIGN_OR_RETURN(std::string user, UserOf(rpc.call(), *sandbox));
  GuestCall call{rpc, *std::move(sandbox), std::move(user)};
  return ExplainFailure(call.sandbox, method(call));
}

}  // namespace

StatusOr<Json> GuestCall::Receive() const {
  ASSIGN_OR_RETURN(const std::string text, rpc.ReceiveOnly());
  return ParseJson(text);
}

void GuestCall::KeepAlive(std::string_view message) const {
  int seconds = 0;
  if (!absl::SimpleAtoi(rpc.call().Header("Keepalive-Ping-Interval"), &seconds) || seconds < 1) {
    seconds = kDefaultKeepAliveSeconds;
  }
  rpc.RepeatWhileSilent(message, std::chrono::seconds(seconds));
}

Handler ServeStart(Method method) {
  const auto known = std::make_shared<KnownSandboxes>();
  return Rpc::Serve(Rpc::Kind::kStream, [known, method = std::move(method)](Rpc& rpc) {
    Status status = RunMethod(rpc, known->Open(rpc.call()), method);
    if (!status.ok()) known->Forget(rpc.call());
    return status;
  });
}

Handler Serve(Rpc::Kind kind, Method method) {
  return Rpc::Serve(kind, [method = std::move(method)](Rpc& rpc) {
    return RunMethod(rpc, OpenSandbox(rpc.call()), [&](GuestCall& call) {
      const std::optional<Duration> timeout = rpc.timeout();
      return timeout ? RunWithTimer(call, method, *timeout) : method(call);
    });
  });
}

Status CheckCanRun(const v1::Session& session) {
  if (!IsPausedSandbox(session) || session.pause_reason() == v1::Session::STANDBY)
    return OkStatus();
  return AsGuestError(session.state() == v1::Session::FAILED
                          ? Error(v1::SESSION_FAILED, Cat("it has failed: ", session.failure()))
                          : Error(v1::SESSION_PAUSED, "it is paused; connect to resume it"));
}

Status AsEnvdError(const Status& status) {
  using Code = absl::StatusCode;
  const v1::ErrorReason reason = ReasonOf(status);
  const std::string_view message = ToStd(status.message());
  switch (reason) {
    case v1::USER_NOT_FOUND:
      return Error(Code::kUnauthenticated, reason, Cat("invalid username: ", message));
    case v1::FILE_IS_DIRECTORY:
    case v1::FILE_NOT_DIRECTORY:
    case v1::FILE_NOT_EMPTY:
    case v1::FILE_EXISTS:
      return Error(Code::kInvalidArgument, reason, message);
    case v1::FILE_NO_SPACE:
      // As RESOURCE_EXHAUSTED it would be taken for a rate limit.
      return WithHttpStatus(507, Error(Code::kInternal, reason, message));
    default:
      return AsGuestError(status);
  }
}

Status ExplainFailure(const Sandbox& sandbox, const Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  const bool may_be_gone = absl::IsCancelled(status) || absl::IsUnauthenticated(status) ||
                           reason == v1::SESSION_NOT_FOUND || reason == v1::STEP_INTERRUPTED;
  if (!may_be_gone) return AsEnvdError(status);
  const StatusOr<v1::Session> now = sandbox.daemon.GetSession(sandbox.id());
  const bool gone = reason == v1::SESSION_NOT_FOUND ||
                    (now.ok() ? !IsLive(*now) : ReasonOf(now.status()) == v1::SESSION_NOT_FOUND);
  if (!gone) return status;
  return AsGuestError(
      Error(v1::SESSION_NOT_FOUND, "the sandbox was killed or reached its end of life"));
}

}  // namespace snapvm::gateway::envd
