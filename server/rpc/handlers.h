// What the gRPC handlers share. A handler unpacks a request and calls the rest of the daemon; the
// code of an error was chosen where its cause was known.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>
#include <memory>

#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "storage/upkeep.h"

namespace snapvm::server::rpc {

using Call = grpc::ServerContext;

// What each service is built on.
class Handlers {
 public:
  using Body = std::function<Status(const Caller&)>;

  explicit Handlers(Sessions& sessions) : sessions_(sessions) {}

 protected:
  // Runs a handler's body if the caller is known and its role allows the method, which the type of
  // the request tells. Nothing else makes a Caller of a client, or gRPC's status of ours.
  template <typename In>
  grpc::Status Handle(Call* call, const In* /*in*/, const Body& body) const {
    return Handle(call, *In::descriptor(), body);
  }
  template <typename In>
  grpc::Status Handle(Call* call, grpc::ServerReader<In>* /*in*/, const Body& body) const {
    return Handle(call, *In::descriptor(), body);
  }
  template <typename Out, typename In>
  grpc::Status Handle(Call* call, grpc::ServerReaderWriter<Out, In>* /*in*/,
                      const Body& body) const {
    return Handle(call, *In::descriptor(), body);
  }

  Context& context() const { return sessions_.context(); }

  Sessions& sessions_;

 private:
  grpc::Status Handle(Call* call, const google::protobuf::Descriptor& request,
                      const Body& body) const;
};

inline vmm::Cancelled CancelledFn(Call* call) {
  return [call] { return call->IsCancelled(); };
}

// Ends long work when its caller or the daemon goes. Passes on to `report` a few calls a second.
inline storage::Progress Watched(Context& context, Call* call, storage::Progress report = nullptr) {
  return [&context, call, report = std::move(report), next = Clock::now()](
             std::string_view stage, uint64_t done, uint64_t total) mutable -> Status {
    if (Clock::now() < next) return OkStatus();
    next = After(std::chrono::milliseconds(100));
    if (context.stopping) return ShuttingDown();
    if (call->IsCancelled()) return vmm::CallerGone();
    return report ? report(stage, done, total) : OkStatus();
  };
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
  static StatusOr<SessionCall> Open(Sessions& sessions, const Caller& caller,
                                    const Message& message) {
    SessionCall call;
    ASSIGN_OR_RETURN(call.request,
                     Request::Open(sessions.context(), caller, message.request_id(), message));
    ASSIGN_OR_RETURN(call.session, sessions.Find(message.session(), call.request));
    return call;
  }
};

}  // namespace snapvm::server::rpc
