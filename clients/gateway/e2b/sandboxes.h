// The handlers under /sandboxes, for sandbox_routes.cc. Each is given a caller whom the daemon
// knows.
#pragma once

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// create.cc
Status CreateSandbox(Call& call, const Caller& caller);
Status ForkSandbox(Call& call, const Caller& caller);

// lifecycle.cc
Status ConnectSandbox(Call& call, const Caller& caller);
Status ResumeSandbox(Call& call, const Caller& caller);
Status PauseSandbox(Call& call, const Caller& caller);
Status SetSandboxTimeout(Call& call, const Caller& caller);
Status KillSandbox(Call& call, const Caller& caller);
Status SetSandboxNetwork(Call& call, const Caller& caller);

// list.cc
Status ListSandboxes(Call& call, const Caller& caller);
Status ListRunningSandboxes(Call& call, const Caller& caller);

// metrics.cc
Status GetSandboxMetrics(Call& call, const Caller& caller);

// snapshots.cc
Status CreateSandboxSnapshot(Call& call, const Caller& caller);
Status ListSandboxSnapshots(Call& call, const Caller& caller);

// A request's `timeout`, in seconds. E2B's 5 minutes if it has none, or 0.
Duration ReadTimeout(const JsonFields& body);

}  // namespace snapvm::gateway
