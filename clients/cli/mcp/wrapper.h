// A server in a guest, as an MCP service on the host.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/time.h"
#include "clients/cli/mcp/command_defaults.h"
#include "clients/cli/mcp/service.h"
#include "snapvm/client.h"

namespace snapvm::cli::mcp {

struct WrapOptions {
  std::string session;
  std::vector<std::string> argv;
  CommandDefaults defaults;
  Duration timeout;
  // Grants what the manifest asks for, even where the session could not reach it before.
  bool trust_manifest = false;
};

// Starts the server, reads its tools, and adds their grants to the session's policy as grants.h
// says. On failure the server is ended.
StatusOr<std::shared_ptr<Service>> Wrap(const Client& client, WrapOptions options,
                                        const std::stop_token& cancelled);

}  // namespace snapvm::cli::mcp
