// What the gRPC handlers share. A handler unpacks a request and calls the rest of the daemon; the
// code of an error was chosen where its cause was known.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>

#include "server/sessions.h"

namespace snapvm::v1 {
class Daemon;
}

namespace snapvm::server::rpc {

using Call = grpc::ServerContext;

// Runs a handler's body. This is the one place where a Status becomes gRPC's.
grpc::Status Handle(Call* call, const std::function<Status()>& body);

inline vmm::Cancelled CancelledFn(Call* call) {
  return [call] { return call->IsCancelled(); };
}

template <typename Writer, typename Message>
Status Send(Writer* writer, const Message& message) {
  return writer->Write(message) ? OkStatus() : vmm::CallerGone();
}

// The first message of a client's stream.
template <typename Message, typename Reader>
StatusOr<typename Message::Start> ReadStart(Reader* reader) {
  Message message;
  if (reader->Read(&message) && message.has_start()) return std::move(*message.mutable_start());
  return Error(v1::INVALID_REQUEST, "the stream must begin with `start`");
}

// Passes `take` the messages after that, up to `finish`.
template <typename Message, typename Reader>
Status ReadUntilFinish(Reader* reader, const std::function<Status(Message&)>& take) {
  for (Message message; reader->Read(&message);) {
    if (message.finish()) return OkStatus();
    RETURN_IF_ERROR(take(message));
  }
  return absl::CancelledError("the upload broke off before its end");
}

// A call's hold on its request id, and the session that it is about.
struct SessionCall {
  Request request;
  std::shared_ptr<Session> session;

  bool retry() const { return request.earlier().has_value(); }

  template <typename Message>
  static StatusOr<SessionCall> Open(Sessions& sessions, const Message& message) {
    SessionCall call;
    ASSIGN_OR_RETURN(call.request,
                     Request::Open(sessions.context(), message.request_id(), message));
    ASSIGN_OR_RETURN(call.session, sessions.Find(message.session(), call.request));
    return call;
  }
};

std::unique_ptr<grpc::Service> MakeCommandService(Sessions& sessions);
std::unique_ptr<grpc::Service> MakeDaemonService(Sessions& sessions, const v1::Daemon& daemon);
std::unique_ptr<grpc::Service> MakeFileService(Sessions& sessions);
std::unique_ptr<grpc::Service> MakeImageService(Sessions& sessions);
std::unique_ptr<grpc::Service> MakePortService(Sessions& sessions);
std::unique_ptr<grpc::Service> MakeSessionService(Sessions& sessions);
std::unique_ptr<grpc::Service> MakeSnapshotService(Sessions& sessions);

}  // namespace snapvm::server::rpc
