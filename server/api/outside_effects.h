// What a guest did on the network after a snapshot, which going back to it cannot undo.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "server/records/database.h"
#include "server/session/registry.h"
#include "server/session/session.h"

namespace snapvm::server {

// Sorts out those of a session's connections and requests that may have changed something.
class OutsideEffectList {
 public:
  // In any order, and as often as it is mentioned.
  void Add(const v1::Connection& connection);

  v1::OutsideEffects Take();

 private:
  using Destination = std::pair<std::string, uint32_t>;

  std::set<uint64_t> seen_;
  std::map<uint64_t, v1::Connection> requests_;  // The oldest ones, by id.
  std::map<Destination, int> uninspected_;       // Indexes into that field of `effects_`.
  v1::OutsideEffects effects_;
};

// The effects of all that `session` has had in flight at `target`'s time or since. The step that
// they are reported for has been taken, so a failure only sets `gap`.
v1::OutsideEffects FindOutsideEffects(Database& db, SessionRegistry& sessions,
                                      const Session& session, const v1::Snapshot& target);

}  // namespace snapvm::server
