// Someone else's stdio MCP server in a session, from its client's side.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/status.h"
#include "clients/cli/mcp/command_defaults.h"
#include "clients/cli/mcp/jsonrpc.h"
#include "snapvm/client.h"

namespace snapvm::cli::mcp {

class Relay;

// Whatever it returns was chosen by the guest, and is on record in a step whose snapshot is
// durable. For one thread at a time.
class GuestServer {
 public:
  struct Options {
    std::string session_id;
    std::vector<std::string> argv;
    CommandDefaults defaults;
    // For its start, and for each answer.
    Duration timeout;
  };

  struct Manifest {
    // The result of `initialize` or `server/discover`.
    Json greeting;
    // All pages of `tools/list`.
    Json tools = Json::array();
  };

  struct Answer {
    Json outcome;
    v1::Step step;
  };

  GuestServer(Client client, Options options);

  // Ends any earlier instance first.
  StatusOr<Manifest> Start(const std::stop_token& cancelled);

  // One request as one step, with the grants of `tool` unless that is empty. If an earlier one left
  // the server dead or wedged, it is started again first.
  StatusOr<Answer> Ask(const std::string& method, Json params, const std::string& tool,
                       const std::stop_token& cancelled);

  // Ends the server with its process group, and removes its files.
  Status Stop();

 private:
  v1::ExecRequest ScriptRequest(const std::vector<std::string>& words) const;
  Status InstallScript();
  StatusOr<Manifest> Handshake(Relay& relay, const std::stop_token& cancelled);
  Json WithRequestMeta(Json params) const;
  // Ends a relay. `talk` is the result of the exchange.
  StatusOr<v1::Step> FinishRelay(Relay& relay, const Status& talk);

  const Client client_;
  const Options options_;
  const std::string script_path_;
  bool installed_ = false;
  bool usable_ = false;
  bool stateless_ = false;
};

}  // namespace snapvm::cli::mcp
