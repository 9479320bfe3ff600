// The way in for every call: who is calling, whether they may, and what they are told on failure.

#include "absl/strings/match.h"
#include "base/log.h"
#include "server/access/methods.h"
#include "server/rpc/handlers.h"

namespace snapvm::server::rpc {
namespace {

StatusOr<Tokens::Bearer> Authenticate(Tokens& tokens, Call* call) {
  const auto [first, end] = call->client_metadata().equal_range("authorization");
  if (first == end) {
    if (absl::StartsWith(call->peer(), "unix:")) return Tokens::Bearer{Tokens::Local()};
    return Error(v1::TOKEN_INVALID, "a call over the network needs a token; set SNAPVM_TOKEN");
  }
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view value(first->second.data(), first->second.size());
  if (std::next(first) != end || !absl::StartsWithIgnoreCase(value, kScheme)) {
    return Error(v1::TOKEN_INVALID, "a call must carry its token once, as 'Bearer SECRET'");
  }
  return tokens.Authenticate(ToStd(value.substr(kScheme.size())), [call] { call->TryCancel(); });
}

Status Run(Context& context, Call* call, const std::string& method, const Handlers::Body& body) {
  ASSIGN_OR_RETURN(Tokens::Bearer bearer, Authenticate(context.tokens, call));
  ASSIGN_OR_RETURN(const Caller caller, Admit(std::move(bearer.token), method));
  return body(caller);
}

}  // namespace

grpc::Status Handlers::Handle(Call* call, const google::protobuf::Descriptor& request,
                              const Body& body) const {
  const std::string& method = MethodOf(request).name();
  const Status status = Run(context(), call, method, body);
  if (status.ok()) return grpc::Status::OK;
  const v1::ErrorReason reason = ReasonOf(status);
  call->AddTrailingMetadata(kReasonMetadataKey, v1::ErrorReason_Name(reason));
  const bool ours = absl::IsInternal(status) || reason == v1::STORE_DAMAGED;
  Log(ours ? LogLevel::kError : LogLevel::kDebug, method, " failed: ", status.message());
  // Short enough for the 8 KiB that clients allow for metadata, even if each byte is escaped.
  return {static_cast<grpc::StatusCode>(status.code()), Printable(ToStd(status.message()), 1500)};
}

}  // namespace snapvm::server::rpc
