// The daemon's signing key, and its own record.
#pragma once

#include <memory>
#include <string>

#include "server/core/key_file.h"
#include "snapshot/catalog.h"

namespace snapvm::server {

class Notary;
struct Context;

inline constexpr KeyFile kSigningKey{"signing.key", "the signing key"};

// Makes the key on first use.
StatusOr<std::shared_ptr<Notary>> OpenNotary(snapshot::Catalog& catalog, const std::string& home);

// Commits `transaction`, with `event` as the next entry of the daemon's own record. The event gets
// its sequence number, time and head here.
Status CommitWithDaemonEvent(Context& context, snapshot::Transaction transaction, v1::Event event);

// Erases what the chain keeps of a session that is being purged, beside its events.
Status EraseChain(Context& context, snapshot::Transaction& transaction,
                  const std::string& session_id);

}  // namespace snapvm::server
