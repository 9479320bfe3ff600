// Turns changes to sessions into durable writes, and accounts for them.
#pragma once

#include <cstdint>
#include <string>

#include "server/access/stored_bytes.h"
#include "server/access/tokens.h"
#include "server/core/metrics.h"
#include "server/records/session_change.h"

namespace snapvm::server {

// Thread-safe.
class RecordWriter {
 public:
  RecordWriter(snapshot::Catalog& catalog, const Tokens& tokens, StoredBytes& stored_bytes,
               Metrics& metrics)
      : catalog_(catalog), tokens_(tokens), stored_bytes_(stored_bytes), metrics_(metrics) {}

  // SessionChange::Finish, and a charge to the owner's quota in the same transaction.
  StatusOr<records::Session> Finish(SessionChange& change);

  // One atomic, synced write. Its events are counted once they are durable.
  Status Commit(const snapshot::Transaction& transaction);

  // For what a session stores outside a commit.
  void Charge(const std::string& tenant, bool throw_away, uint64_t bytes);

  std::string TenantOf(const v1::Session& session) const {
    return tokens_.TenantOf(session.owner());
  }

 private:
  snapshot::Catalog& catalog_;
  const Tokens& tokens_;
  StoredBytes& stored_bytes_;
  Metrics& metrics_;
};

}  // namespace snapvm::server
