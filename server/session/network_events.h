// Puts what a guest has done on the network into its session's commits.
#pragma once

#include "server/net/connection_log.h"
#include "server/records/session_change.h"

namespace snapvm::server {

// Before a commit's edit: adds the entries that wait, and has each step that the commit ends say
// how it used the network.
void AddNetworkEvents(net::ConnectionLog& log, SessionChange& change);

// Once that commit is durable. The entries of one that fails go with the next.
void NetworkEventsCommitted(net::ConnectionLog& log, const SessionChange& change);

}  // namespace snapvm::server
