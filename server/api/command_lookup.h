// Finding one of a session's commands, whether it runs or has ended.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/machine/command.h"
#include "server/records/database.h"
#include "server/session/session.h"

namespace snapvm::server {

// Thread-safe.
class CommandLookup {
 public:
  CommandLookup(Database& db, uint64_t output_cap_bytes)
      : db_(db), output_cap_bytes_(output_cap_bytes) {}

  // Does not wake the session.
  StatusOr<std::shared_ptr<Command>> Find(const Session& session, const std::string& id) const;

  // The id of the command that `text` names, as in AttachRequest. Does not wake the session.
  StatusOr<std::string> ResolveId(const Session& session, const std::string& text) const;

  // As Find, but a command that is still running comes from a running guest.
  StatusOr<std::shared_ptr<Command>> FindLive(Session& session, const std::string& id) const;

  // The command that a step waited for, as it ended.
  StatusOr<std::shared_ptr<Command>> FindOfEndedStep(const Session& session, uint64_t step) const;

  // OK if the command is running. Does not wake the session.
  Status CheckRunning(const Session& session, const std::string& command_id) const;

 private:
  Database& db_;
  const uint64_t output_cap_bytes_;
};

}  // namespace snapvm::server
