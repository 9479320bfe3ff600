// The call that reads a session's transcript. snapvm/v1/transcript.proto says what it does.
#pragma once

#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "snapvm/v1/transcript.pb.h"
#include "storage/upkeep.h"

namespace snapvm::server {

// An error from `progress` ends it.
Status ReadTranscript(Database& db, SessionRegistry& sessions, const Caller& caller,
                      const v1::ReadTranscriptRequest& in,
                      const StreamWriter<v1::ReadTranscriptResponse>& write,
                      const storage::Progress& progress);

}  // namespace snapvm::server
