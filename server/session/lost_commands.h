// Putting on record the commands that a session loses with its guest.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "server/machine/guest.h"
#include "server/records/database.h"
#include "server/records/session_change.h"

namespace snapvm::server {

// The commands in the session's latest snapshot. That cannot be removed during a change, so it is
// not locked.
StatusOr<records::CommandTable> CommandsAtHead(Database& db, SessionChange& change);

// The ids of those that are running.
std::set<std::string> RunningIn(const records::CommandTable& table);

// Marks the running ones as lost.
void RecordAsLost(SessionChange& change, records::CommandTable table, std::string_view cause);

// The same for those of `guest` or, if that is null, of the latest snapshot. It keeps what they
// have printed, as far as the store allows. If one lives on in a snapshot, that snapshot's table
// is looked at first.
void RecordLostCommands(Database& db, SessionChange& change, Guest* guest, std::string_view cause);

}  // namespace snapvm::server
