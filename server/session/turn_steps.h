// What turns do to a session's record: beginning and ending their steps, and holding an agent that
// has been brought back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/records/database.h"
#include "server/records/session_change.h"

namespace snapvm::server {

// The command that a step which the guest begins is taken to be part of, as v1::Turn explains.
// `running` is oldest first. Empty if there is none.
records::Command AgentCommand(const SessionChange& change,
                              const std::vector<records::Command>& running);

// A TURN or a MARK.
struct GuestStep {
  v1::Step::Kind kind;
  const std::string& summary;
  const Request& request;
  records::Command command;
};

// Each returns the step's number. The second is for a mark, or a turn whose command has ended.
uint64_t BeginTurn(SessionChange& change, const GuestStep& step);
uint64_t AddWholeGuestStep(SessionChange& change, const GuestStep& step,
                           const std::string& snapshot);

// Ends the open turn in `snapshot`, which may be empty. Returns its number, if there was one.
StatusOr<std::optional<uint64_t>> EndOpenTurn(SessionChange& change, const std::string& snapshot);

// Sets the snapshot's `has_agent`, by its commands.
void NoteAgentIn(const SessionChange& change, const records::CommandTable& commands,
                 v1::Snapshot& snapshot);

// A rewind or a fork has put the session on `snapshot`. Holds its turns if that has an agent, and
// otherwise ends any hold. `later` is the agent that the snapshot's session has had since: its
// command may be in the snapshot, and have taken no turn yet.
Status HoldRestoredAgent(Database& db, SessionChange& change, const records::Snapshot& snapshot,
                         const std::optional<records::Agent>& later);

}  // namespace snapvm::server
