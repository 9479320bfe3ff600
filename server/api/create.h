// The two ways to a new session. Both are forks: of a ref, or of an image's booted snapshot.
#pragma once

#include <vector>

#include "server/access/ceiling.h"
#include "server/access/quotas.h"
#include "server/access/requests.h"
#include "server/access/stored_bytes.h"
#include "server/access/tokens.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/machine/launcher.h"
#include "server/records/database.h"
#include "server/records/snapshots.h"
#include "server/session/lifetimes.h"
#include "server/session/ownership.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class SessionFactory {
 public:
  SessionFactory(Database& db, Requests& requests, SessionRegistry& sessions,
                 GuestLauncher& launcher, const Tokens& tokens, const PolicyCeilings& ceilings,
                 Quotas& quotas, StoredBytes& stored_bytes, const Ownership& ownership,
                 Lifetimes& lifetimes)
      : db_(db),
        requests_(requests),
        sessions_(sessions),
        launcher_(launcher),
        tokens_(tokens),
        ceilings_(ceilings),
        quotas_(quotas),
        stored_bytes_(stored_bytes),
        ownership_(ownership),
        lifetimes_(lifetimes) {}

  // `start`, if given, takes the place of the image's booted snapshot.
  StatusOr<v1::Session> Create(const Caller& caller, const v1::CreateSessionRequest& create,
                               const ClientCall& client, const LockedSnapshot* start = nullptr);
  StatusOr<std::vector<v1::Session>> Fork(const Caller& caller, const v1::ForkSessionRequest& fork,
                                          const ClientCall& client);

 private:
  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  GuestLauncher& launcher_;
  const Tokens& tokens_;
  const PolicyCeilings& ceilings_;
  Quotas& quotas_;
  StoredBytes& stored_bytes_;
  const Ownership& ownership_;
  Lifetimes& lifetimes_;
};

}  // namespace snapvm::server
