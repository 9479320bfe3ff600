// A record's chain in the catalog. The chain holds all that a session's history is; its steps,
// commands and inputs have tables of their own only so that they are quick to find.
#pragma once

#include <memory>
#include <vector>

#include "audit/entry.h"
#include "base/mutex.h"
#include "server/records/database.h"

namespace snapvm::server {

// Calls `visit(table, key, record)` for what an entry puts into the tables of steps, commands,
// inputs and exchanges. Committing, importing and verifying all go by this.
template <typename Visit>
void ForEachDerived(const records::Entry& entry, const v1::Event& event, const Visit& visit) {
  using snapshot::Key;
  const std::string& id = entry.record_id();
  if (event.has_step()) visit(snapshot::kSteps, Key(id, event.step().number()), event.step());
  for (const records::Command& command : entry.commands()) {
    visit(snapshot::kCommands, Key(id, command.info().id()), command);
  }
  for (const auto& [step, command] : entry.step_commands()) {
    visit(snapshot::kStepCommands, Key(id, step), command);
  }
  for (const auto& [step, input] : entry.step_inputs()) {
    visit(snapshot::kStepInputs, Key(id, step), input);
  }
  for (int i = 0; i < entry.exchanges_size(); ++i) {
    for (const uint64_t step : entry.exchanges(i).steps()) {
      visit(snapshot::kExchanges, Key(Key(Key(id, step), entry.sequence()), i), entry.exchanges(i));
    }
  }
}

// Clears what belongs to one daemon's copy of a session, and so is in no entry.
void ClearSharing(records::Session& session);

// Adds an entry, its event and what derives from them. Snapshots are left to the caller.
void PutEntry(snapshot::Transaction& transaction, const audit::SealedEntry& sealed);

// Adds the `events` of one commit to a session's chain, and moves the head in `session`. `first`
// has what else the commit writes. A throw-away copy's records are written with no chain.
Status ExtendChain(Database& db, snapshot::Transaction& transaction, records::Session& session,
                   records::Entry first, const std::vector<v1::Event>& events);

// Erases what the chain keeps of a session that is being purged, beside its events.
Status EraseChain(Database& db, snapshot::Transaction& transaction, const std::string& session_id);

}  // namespace snapvm::server
