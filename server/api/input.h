// The calls that send something to a running command: stdin, a terminal's size or a signal.
#pragma once

#include <string>

#include "server/access/requests.h"
#include "server/api/command_lookup.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class InputApi {
 public:
  InputApi(Requests& requests, SessionRegistry& sessions, const CommandLookup& lookup)
      : requests_(requests), sessions_(sessions), lookup_(lookup) {}

  Status Write(const Caller& caller, const v1::WriteInputRequest& in, const ClientCall& client);
  Status Resize(const Caller& caller, const v1::ResizeTerminalRequest& in,
                const ClientCall& client);
  Status Signal(const Caller& caller, const v1::SignalCommandRequest& in,
                v1::SignalCommandResponse& out);

 private:
  Status Send(const ClientCall& client, const Caller& caller, const std::string& name,
              const std::string& command_id, v1::Input input, Deadline deadline);

  Requests& requests_;
  SessionRegistry& sessions_;
  const CommandLookup& lookup_;
};

}  // namespace snapvm::server
