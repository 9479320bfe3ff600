// A session's steps as its record has them, with all that went in and came out.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "server/core/caller.h"
#include "server/machine/command.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "server/session/session.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {

struct StepRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

// The steps that a request with these bounds means.
StatusOr<StepRange> ResolveRange(const Session& session, uint64_t from, std::optional<uint64_t> to);

// The most that the session knows of a command, if anything. Does not wake the session.
StatusOr<std::optional<Command::State>> RecordedCommand(Database& db, const Session& session,
                                                        const std::string& command_id);

// The same for the command of an EXEC step, as it was when the step stopped waiting for it.
StatusOr<std::optional<Command::State>> RecordedCommand(Database& db, const Session& session,
                                                        const v1::Step& step);

Command::State StateOf(records::Command record);
StatusOr<v1::CommandSpec> SpecOf(Database& db, const records::Command& command);

// A time on record, since the epoch. An imported record may hold any, so it is clamped to 200
// years, and the difference of two cannot overflow.
Duration TimeOf(const google::protobuf::Timestamp& time);
Duration TimeOf(const v1::Command& command, uint64_t elapsed_micros);

// As ReplayService.ReadRecording.
Status ReadRecording(Database& db, SessionRegistry& sessions, const Caller& caller,
                     const v1::ReadRecordingRequest& request,
                     const std::function<Status(const v1::RecordingPart&)>& send);

}  // namespace snapvm::server
