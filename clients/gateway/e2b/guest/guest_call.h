// What the methods of envd, E2B's agent in the guest, have in common.
#pragma once

#include <functional>
#include <string>

#include "clients/gateway/connect.h"
#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway::envd {

// A call of a method, whose token the daemon has accepted for a sandbox that can run.
struct GuestCall {
  Rpc& rpc;
  Sandbox sandbox;
  // From Basic authentication, or else the sandbox's default. Empty: the image's.
  std::string user;

  // The only request.
  StatusOr<Json> Receive() const;
  Status Send(const Json& message) const { return rpc.Send(Dump(message)); }

  // After a stream's first Send: repeats `message` as often as the client has asked to hear.
  void KeepAlive(std::string_view message) const;
};

using Method = std::function<Status(GuestCall&)>;

// At the client's timeout, the method's calls to the daemon are cancelled.
Handler Serve(Rpc::Kind kind, Method method);
// For starting a command, which applies the timeout by itself, and has its sandbox from
// KnownSandboxes.
Handler ServeStart(Method method);

// Fails for a sandbox that is paused, and that no call would wake.
Status CheckCanRun(const v1::Session& session);

// A failure of the daemon's, with the code from which E2B's SDKs make the right exception.
Status AsEnvdError(const Status& status);

// The same, for a call that had begun. The sandbox may have been removed under it, which the daemon
// reports in several ways.
Status ExplainFailure(const Sandbox& sandbox, const Status& status);

}  // namespace snapvm::gateway::envd
