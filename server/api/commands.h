// What clients do with commands. command.proto describes each.
#pragma once

#include <functional>
#include <memory>

#include "server/session/session.h"

namespace snapvm::server {

// The client at the other end of a stream of updates.
struct Watcher {
  std::function<Status(const v1::CommandUpdate&)> send;
  vmm::Cancelled cancelled;
};

// Releases `request` as soon as a retry would find the command.
Status Exec(const std::shared_ptr<Session>& session, const v1::ExecRequest& exec, Request& request,
            const Watcher& watcher);

Status Attach(const std::shared_ptr<Session>& session, const v1::AttachRequest& attach,
              const Watcher& watcher);

// OK if the command is running. Does not wake the session.
Status CheckRunning(const Session& session, const std::string& command_id);

}  // namespace snapvm::server
