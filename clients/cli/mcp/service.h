// What an MCP server offers, apart from the protocol that carries it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <stop_token>
#include <string>
#include <string_view>

namespace snapvm::cli::mcp {

// Safe from any thread.
class Service {
 public:
  virtual ~Service() = default;

  // {"serverInfo": ..., "capabilities": ..., "instructions": ...}. Never blocks.
  virtual nlohmann::json Describe() const = 0;

  // The outcome of a request, as in jsonrpc.h. Once `cancelled`, it undoes what it can and returns
  // soon, with an outcome that nobody sees.
  virtual nlohmann::json Handle(const std::string& method, const nlohmann::json& params,
                                const std::stop_token& cancelled) = 0;

  // Removes what it has made, and prints a notice about what it cannot. Calls may still be in
  // progress.
  virtual void Close() = 0;
};

// The outcome of a `tools/call`. An error of this kind is shown to the model.
nlohmann::json ToolOutcome(std::string_view text, bool is_error);

nlohmann::json UnknownMethod(std::string_view method);
nlohmann::json UnknownTool(std::string_view name);

}  // namespace snapvm::cli::mcp
