// Carrying a client's connection to a port in a guest.
#pragma once

#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/session/registry.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm::server {

// As PortService.Connect. `read` is called on another thread than `write`.
Status ConnectToPort(SessionRegistry& sessions, const Caller& caller,
                     const StreamReader<v1::ConnectRequest>& read,
                     const StreamWriter<v1::ConnectResponse>& write, const ClientCall& client);

}  // namespace snapvm::server
