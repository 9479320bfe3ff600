// Every method of snapvm.v1, in Connect's JSON. docs/http.md is its manual.
#include "clients/gateway/routes.h"

#include <set>

#include "absl/strings/match.h"
#include "clients/cpp/transport.h"
#include "clients/gateway/api/schema.h"
#include "clients/gateway/connect.h"
#include "proto/json.h"

namespace snapvm::gateway {
namespace api {
namespace {

StatusOr<std::shared_ptr<sdk::Call>> OpenCall(const Schema& schema, const MethodDescriptor& method,
                                              Rpc& rpc, sdk::Transport& daemon, Deadline deadline) {
  ASSIGN_OR_RETURN(const std::string text, rpc.ReceiveOnly());
  ASSIGN_OR_RETURN(const auto request, schema.FromJson(*method.input_type(), text));
  return daemon.Open(Cat(method.service()->name(), "/", method.name()), *request, /*last=*/true,
                     /*canceller=*/nullptr, deadline);
}

// Nothing is retried here: only the client knows whether its request is safe to repeat.
Status Forward(const Schema& schema, const MethodDescriptor& method, Rpc& rpc, Deadline deadline) {
  ASSIGN_OR_RETURN(const Caller caller, rpc.call().Authenticate());
  sdk::Transport& daemon = *caller.daemon.transport();
  if (deadline == kNoDeadline && !method.server_streaming()) deadline = daemon.WorkDeadline();
  ASSIGN_OR_RETURN(const auto call, OpenCall(schema, method, rpc, daemon, deadline));
  const std::unique_ptr<Message> response = schema.NewMessage(*method.output_type());
  std::optional<std::string> only;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, call->Read(*response, deadline));
    if (!more) break;
    ASSIGN_OR_RETURN(std::string json, ToJson(*response));
    if (method.server_streaming()) {
      RETURN_IF_ERROR(rpc.Send(json));
    } else {
      only = std::move(json);
    }
  }
  if (method.server_streaming()) return OkStatus();
  return only ? rpc.Send(*only) : sdk::ProtocolError("a call needs exactly one answer");
}

Handler Forwarder(const std::shared_ptr<const Schema>& schema, const MethodDescriptor& method) {
  const Rpc::Kind kind = method.server_streaming() ? Rpc::Kind::kStream : Rpc::Kind::kUnary;
  return Rpc::Serve(kind, [schema, &method](Rpc& rpc) {
    const std::optional<Duration> timeout = rpc.timeout();
    Status status = Forward(*schema, method, rpc, timeout ? After(*timeout) : kNoDeadline);
    if (!timeout || !absl::IsDeadlineExceeded(status)) return status;
    return absl::DeadlineExceededError(Cat(method.name(), " ran past its Connect-Timeout-Ms of ",
                                           FormatDuration(*timeout),
                                           "; what it has begun may go on"));
  });
}

// Answers `unimplemented`, in whichever form the client expects.
Handler Refuser(std::string cause) {
  return [cause = std::move(cause)](Call& call) {
    const bool streams =
        absl::StartsWithIgnoreCase(call.Header("Content-Type"), "application/connect+");
    return Rpc::Serve(streams ? Rpc::Kind::kStream : Rpc::Kind::kUnary, [&](Rpc&) -> Status {
      RETURN_IF_ERROR(call.Authenticate().status());
      return absl::UnimplementedError(cause);
    })(call);
  };
}

Status DemandPost(Call& call) {
  return call.RespondJson(
      405, {{"code", "unimplemented"}, {"message", "call the methods of snapvm.v1 with POST"}},
      {{"Allow", "POST"}});
}

}  // namespace
}  // namespace api

void AddApiRoutes(Router& router) {
  const auto schema = std::make_shared<const api::Schema>();
  std::set<std::string> services;
  for (const api::MethodDescriptor* method : schema->methods()) {
    const std::string& service = method->service()->full_name();
    services.insert(service);
    router.Add("POST", Cat("/", service, "/", method->name()),
               method->client_streaming()
                   ? api::Refuser(Cat(method->name(), " takes a stream of requests, which a ",
                                      "browser cannot send; call it on the daemon, with gRPC"))
                   : api::Forwarder(schema, *method));
  }
  for (const std::string& service : services) {
    router.Add("POST", Cat("/", service, "/*"), api::Refuser(service + " has no such method"));
    router.Add("*", Cat("/", service, "/*"), api::DemandPost);
  }
}

}  // namespace snapvm::gateway
