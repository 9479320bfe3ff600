// A copy of the home, as a stream of files.
#pragma once

#include <functional>

#include "server/access/vault.h"
#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "snapvm/v1/store.pb.h"

namespace snapvm::server {

// Passes `send` all the messages of BackUpStore.
Status BackUpStore(Database& db, const Vault& vault, const proxy::Tls& tls,
                   const ShutdownFlag& shutdown, const Caller& caller,
                   const std::function<Status(const v1::BackUpStoreResponse&)>& send);

}  // namespace snapvm::server
