// The Connect protocol with JSON, over HTTP/1.1: https://connectrpc.com/docs/protocol
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/envelope.h"
#include "clients/gateway/router.h"

namespace snapvm::gateway {

// One call, unary or streaming as its Content-Type says. Messages are JSON text.
class Rpc {
 public:
  enum class Kind { kUnary, kStream };
  using Body = std::function<Status(Rpc&)>;

  // A handler that runs `body`, and reports what it returns as the protocol says. An error's reason
  // goes into the metadata "snapvm-reason".
  static Handler Serve(Kind kind, Body body);

  Call& call() const { return call_; }

  // The client's Connect-Timeout-Ms, if it gave one other than 0. Nothing here enforces it.
  std::optional<Duration> timeout() const { return timeout_; }

  // The next request. Nothing after the last.
  StatusOr<std::optional<std::string>> Receive(Duration patience = Exchange::kBodyPatience);
  // For a call that has exactly one.
  StatusOr<std::string> ReceiveOnly();

  // A unary call must send once, unless it fails.
  Status Send(std::string_view message);

  // After a stream's first Send: sends its last message, and ends it well, in one write.
  Status SendLast(std::string_view message);

  // After a stream's first Send: also sends `message` whenever it has been silent for `interval`.
  void RepeatWhileSilent(std::string_view message, Duration interval) const;

 private:
  Rpc(Call& call, Kind kind) : call_(call), kind_(kind) {}

  Status ReadHeaders();
  Status Finish(const Status& outcome);

  Call& call_;
  const Kind kind_;
  std::optional<Duration> timeout_;
  EnvelopeReader input_{kMaxMessageBytes};
  bool input_ended_ = false;
  bool ended_ = false;
};

}  // namespace snapvm::gateway
