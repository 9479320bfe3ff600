// Exchanges messages with an MCP server in a guest for one step, through a command that runs the
// script in relay_script.h. The messages are that command's input and output, and so is on record.
#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "clients/cli/mcp/jsonrpc.h"
#include "snapvm/client.h"

namespace snapvm::cli::mcp {

// The server is hostile. It gets no request through to the client, and its notifications are
// dropped. Its standard error goes to ours, printable and bounded. For one thread.
class Relay {
 public:
  // Returns once the command has started, which may need an approver. From then on the server has
  // `timeout` for all its answers.
  static StatusOr<std::unique_ptr<Relay>> Open(const Client& client, v1::ExecRequest request,
                                               Duration timeout);
  ~Relay();

  void Notify(std::string_view method, Json params);

  // The server's outcome, which nobody may be shown until Finish has succeeded. CANCELLED or
  // DEADLINE_EXCEEDED; UNAVAILABLE if the server has gone; ABORTED if it broke the rules.
  StatusOr<Json> Ask(std::string_view method, Json params, const std::stop_token& cancelled);

  // Ends the command, by force if need be, and returns once its step and snapshot are durable. Its
  // exit status is 0 if the server can be asked again.
  StatusOr<v1::CommandUpdate::Report> Finish();

  // After Finish: the end of the standard error, in one printable line.
  std::string StderrTail() const;

 private:
  Relay(CommandHandle handle, Deadline deadline);

  void ReadAll();
  void WriteAll();
  void TakeErrors(std::string_view bytes);
  void Take(RpcMessage message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Post(const Json& message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  CommandHandle handle_;
  const Deadline deadline_;

  // Used by the reader thread.
  std::string errors_;
  size_t errors_shown_bytes_ = 0;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::string unsent_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  Json awaited_id_ ABSL_GUARDED_BY(mutex_);
  std::optional<Json> outcome_ ABSL_GUARDED_BY(mutex_);
  size_t requests_from_server_ ABSL_GUARDED_BY(mutex_) = 0;
  bool server_exited_ ABSL_GUARDED_BY(mutex_) = false;
  Status violation_ ABSL_GUARDED_BY(mutex_);
  std::optional<StatusOr<v1::CommandUpdate::Report>> end_ ABSL_GUARDED_BY(mutex_);

  // A command may stall in either direction, so the caller's thread does neither.
  std::jthread reader_;
  std::jthread writer_;
};

}  // namespace snapvm::cli::mcp
