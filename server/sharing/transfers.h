// Pushing and pulling. snapvm/v1/remote.proto says what each does.
#pragma once

#include "server/access/ceiling.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "server/session/session.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

// transfers.cc

// For the ref or the image of a request.
Status CheckSubject(const std::string& subject);

// A remote whose ledger has just been read to its end.
StatusOr<RemoteHandle> BeginTransfer(Remotes& remotes, const std::string& remote_name,
                                     const storage::Progress& progress);

// Fills in the remote, and the bytes that were moved.
void Summarise(const RemoteHandle& handle, v1::Transfer& result);

// An entry for the daemon's record.
v1::Event TransferEvent(v1::Event::Kind kind, const Caller& caller, std::string_view detail);

Status ListRemoteItems(Database& db, Remotes& remotes, const v1::ListRemoteItemsRequest& in,
                       v1::ListRemoteItemsResponse& out, const storage::Progress& progress);

// push.cc

StatusOr<v1::Transfer> Push(Database& db, SessionRegistry& sessions, Remotes& remotes,
                            const Caller& caller, const v1::PushRequest& request,
                            const storage::Progress& progress);

// A whole session, with nothing in the daemon's record. `request` says only how.
StatusOr<v1::Transfer> PushSession(Database& db, const Remotes& remotes, Session& session,
                                   const Caller& caller, const RemoteHandle& handle,
                                   const v1::PushRequest& request);

// pull.cc

StatusOr<v1::Transfer> Pull(Database& db, SessionRegistry& sessions, const PolicyCeilings& ceilings,
                            Remotes& remotes, ArrivalFetcher& fetcher, const Caller& caller,
                            const v1::PullRequest& request, const storage::Progress& progress);

// image_transfers.cc

StatusOr<v1::Transfer> PushImage(Database& db, const Remotes& remotes, const RemoteHandle& handle,
                                 const std::string& name, bool repair);
StatusOr<v1::Transfer> PullImage(Database& db, const Caller& caller, const RemoteHandle& handle,
                                 const std::string& name, bool repair);

}  // namespace snapvm::server
