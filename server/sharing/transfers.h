// Pushing and pulling. snapvm/v1/remote.proto says what each does.
#pragma once

#include "server/session/registry.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

// transfers.cc

// For the ref or the image of a request.
Status CheckSubject(const std::string& subject);

// A remote whose ledger has just been read to its end.
StatusOr<RemoteUse> BeginTransfer(Context& context, const std::string& remote_name,
                                  const storage::Progress& progress);

// Fills in the remote, and the bytes that were moved.
void Summarise(const RemoteUse& use, v1::Transfer& result);

// An entry for the daemon's record.
v1::Event TransferEvent(v1::Event::Kind kind, const Caller& caller, std::string_view detail);

// push.cc

StatusOr<v1::Transfer> Push(Sessions& sessions, const Caller& caller,
                            const v1::PushRequest& request, const storage::Progress& progress);

// A whole session, with nothing in the daemon's record. `request` says only how.
StatusOr<v1::Transfer> PushSession(Session& session, const Caller& caller, const RemoteUse& use,
                                   const v1::PushRequest& request);

// pull.cc

StatusOr<v1::Transfer> Pull(Sessions& sessions, const Caller& caller,
                            const v1::PullRequest& request, const storage::Progress& progress);

// image_transfers.cc

StatusOr<v1::Transfer> PushImage(Context& context, const RemoteUse& use, const std::string& name,
                                 bool repair);
StatusOr<v1::Transfer> PullImage(Context& context, const Caller& caller, const RemoteUse& use,
                                 const std::string& name, bool repair);

}  // namespace snapvm::server
