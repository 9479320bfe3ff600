// A client's call as the daemon sees it, with no gRPC.
#pragma once

#include <functional>
#include <utility>

#include "proto/errors.h"

namespace snapvm::server {

struct ClientCall {
  std::function<bool()> cancelled;
  // Ends the call, and fails a read or a write that is waiting for the client.
  std::function<void()> cancel;
};

// Returns false at the end of the client's stream.
template <typename Message>
using StreamReader = std::function<bool(Message&)>;

template <typename Message>
using StreamWriter = std::function<Status(const Message&)>;

// The first message of a client's stream.
template <typename Message>
StatusOr<typename Message::Start> ReadStart(const StreamReader<Message>& read) {
  Message message;
  if (read(message) && message.has_start()) return std::move(*message.mutable_start());
  return Error(v1::INVALID_REQUEST, "the stream must begin with `start`");
}

// Passes `take` the messages after that, up to `finish`.
template <typename Message, typename Take>
Status ReadUntilFinish(const StreamReader<Message>& read, const Take& take) {
  for (Message message; read(message);) {
    if (message.finish()) return OkStatus();
    RETURN_IF_ERROR(take(message));
  }
  return absl::CancelledError("the upload broke off before its end");
}

}  // namespace snapvm::server
