// The calls to the agent that start a command, and that carry what callers send it.
#pragma once

#include <string>

#include "snapvm/guest/v1/agent.pb.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {

// The call to the agent that delivers `input`, the first time and in a replay.
inline guest::v1::Request RequestFor(const std::string& command_id, const v1::Input& input) {
  guest::v1::Request request;
  if (input.signal() != 0) {
    request.mutable_signal()->set_command_id(command_id);
    request.mutable_signal()->set_signal(input.signal());
  } else if (input.has_resize()) {
    request.mutable_resize()->set_command_id(command_id);
    *request.mutable_resize()->mutable_size() = input.resize();
  } else {
    guest::v1::WriteInput& write = *request.mutable_write_input();
    write.set_command_id(command_id);
    write.set_data(input.data());
    write.set_close(input.close());
    if (input.has_claimed_offset()) write.set_offset(input.claimed_offset());
  }
  return request;
}

// The call that starts `command`. `authority` is the certificate of inspected connections, in PEM.
inline guest::v1::Request RunRequest(const v1::Command& command, v1::CommandSpec spec,
                                     const std::string& authority, uint32_t agent_version) {
  if (agent_version < 2) {
    spec.mutable_session_environment()->MergeFrom(spec.environment());
    spec.mutable_environment()->Swap(spec.mutable_session_environment());
    spec.clear_session_environment();
  }
  guest::v1::Request request;
  request.mutable_run()->set_command_id(command.id());
  *request.mutable_run()->mutable_spec() = std::move(spec);
  if (command.trusts_authority()) request.mutable_run()->set_authority(authority);
  return request;
}

}  // namespace snapvm::server
