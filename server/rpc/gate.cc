// The way in for every call: who is calling, whether they may, and what they are told on failure.
#include "server/rpc/gate.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <atomic>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "server/access/methods.h"
#include "server/access/scope.h"
#include "server/core/host_limits.h"
#include "server/core/lease.h"

namespace snapvm::server::rpc {
namespace {

using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

constexpr char kTokenKey[] = "authorization";
constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";

std::string_view View(const grpc::string_ref& text) { return {text.data(), text.size()}; }

StatusOr<std::string_view> SecretIn(const Metadata& metadata) {
  const auto [first, end] = metadata.equal_range(kTokenKey);
  if (first == end) {
    return Error(v1::TOKEN_INVALID,
                 "a call over the network or the token socket needs a token; set SNAPVM_TOKEN");
  }
  constexpr absl::string_view kScheme = "Bearer ";
  const std::string_view value = View(first->second);
  if (std::next(first) != end || !absl::StartsWithIgnoreCase(ToAbsl(value), kScheme)) {
    return Error(v1::TOKEN_INVALID, "a call must carry its token once, as 'Bearer SECRET'");
  }
  return value.substr(kScheme.size());
}

// Goes by the credentials that the listener gave the socket: only the one in the home has none.
bool CameByAdminSocket(const grpc::ServerContextBase& call) {
  const std::shared_ptr<const grpc::AuthContext> connection = call.auth_context();
  if (connection == nullptr || !call.peer().starts_with("unix:")) return false;
  const auto kinds = connection->FindPropertyValues(GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME);
  return kinds.size() == 1 && View(kinds[0]) == "insecure";
}

// Strangers may hold a narrow token. They must take neither every call there is, as an admin may,
// nor those with which its maker would put them out.
std::string CallTenantOf(const v1::Token& token) {
  const Caller caller(token, Need::kRead);
  const bool narrow = caller.is_scoped() && !caller.scope().guest();
  return narrow ? Cat(caller.name(), "/shared") : caller.tenant();
}

StatusOr<Tokens::Bearer> Authenticate(ScopedTokens& tokens, Call* call) {
  if (!call->client_metadata().contains(kTokenKey) && CameByAdminSocket(*call)) {
    return Tokens::Bearer{Tokens::Local()};
  }
  ASSIGN_OR_RETURN(const std::string_view secret, SecretIn(call->client_metadata()));
  return tokens.Authenticate(secret, [call] { call->TryCancel(); });
}

// Anybody can be refused as often as they like, so only one refusal a second is a warning.
LogLevel LevelOf(const Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  if (absl::IsInternal(status) || reason == v1::STORE_DAMAGED) return LogLevel::kError;
  if (reason != v1::TOKEN_INVALID && reason != v1::NOT_PERMITTED) return LogLevel::kDebug;
  static std::atomic<Deadline> next_warning;
  Deadline due = next_warning;
  const bool warn = Clock::now() >= due &&
                    next_warning.compare_exchange_strong(due, After(std::chrono::seconds(1)));
  return warn ? LogLevel::kWarning : LogLevel::kDebug;
}

// One call, from its arrival to its count, its line in the log and its answer.
struct CallLog {
  std::string method;
  std::string caller;
  Deadline arrival = Clock::now();

  grpc::Status End(Metrics& metrics, const Status& status) const {
    metrics.CountCall(method, status.code(), Clock::now() - arrival);
    if (status.ok()) return grpc::Status::OK;
    LogMessage(LevelOf(status), Cat("a call failed: ", status.message()),
               {{"method", method},
                {"caller", caller},
                {"reason", v1::ErrorReason_Name(ReasonOf(status))}});
    // Short enough for the 8 KiB that clients allow for metadata, even if each byte is escaped.
    return {static_cast<grpc::StatusCode>(status.code()), Printable(ToStd(status.message()), 1500)};
  }
};

class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  TokenCheck(ScopedTokens& tokens, Metrics& metrics) : tokens_(tokens), metrics_(metrics) {}

  // Or gRPC would start a thread for each call, however many come.
  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*connection*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto entry = metadata.find(":path");
    const std::string_view path = entry != metadata.end() ? View(entry->second) : "";
    if (path == kHealthCheck && !metadata.contains(kTokenKey)) return grpc::Status::OK;
    const StatusOr<std::string_view> secret = SecretIn(metadata);
    const Status status = secret.ok() ? tokens_.Find(*secret).status() : secret.status();
    if (status.ok()) return grpc::Status::OK;
    const std::string_view method = path.substr(path.rfind('/') + 1);
    return CallLog{std::string(IsMethod(method) ? method : "other")}.End(metrics_, status);
  }

 private:
  ScopedTokens& tokens_;
  Metrics& metrics_;
};

// Whether the call on this thread fits into its token's share. gRPC runs a call's interceptor and
// then its handler on one thread.
thread_local Status call_fits;

// It lasts as long as its call has a thread: also while an answer waits for a client that does not
// read it, and for the calls that gRPC serves by itself.
class CallCounter final : public grpc::experimental::Interceptor {
 public:
  CallCounter(ScopedTokens& tokens, Pool& calls, const Gate::CallListener& note,
              grpc::experimental::ServerRpcInfo& call)
      : tokens_(tokens), calls_(calls), note_(note), call_(call) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using Hook = grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_INITIAL_METADATA)) {
      call_fits = Count(*batch->GetRecvInitialMetadata());
      const std::string_view path = call_.method() != nullptr ? call_.method() : "";
      if (!call_fits.ok() && !path.starts_with("/snapvm.")) call_.server_context()->TryCancel();
    }
    batch->Proceed();
  }

 private:
  Status Count(const Metadata& metadata) {
    const std::string peer = call_.server_context()->peer();
    // A health check from a stranger. It has no thread, and must not take an admin's share.
    if (!metadata.contains(kTokenKey) && !CameByAdminSocket(*call_.server_context()))
      return OkStatus();
    std::string tenant;
    if (const StatusOr<std::string_view> secret = SecretIn(metadata); secret.ok()) {
      const StatusOr<v1::Token> token = tokens_.Find(*secret);
      if (!token.ok()) return token.status();
      tenant = CallTenantOf(*token);
      // Such as "ipv6:%5B::1%5D:7443". The peer of a Unix socket picks its own name.
      if (peer.starts_with("ipv")) {
        note_(absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}),
              token->name());
      }
    }
    ASSIGN_OR_RETURN(share_, calls_.Take(tenant, 1));
    return OkStatus();
  }

  ScopedTokens& tokens_;
  Pool& calls_;
  const Gate::CallListener& note_;
  grpc::experimental::ServerRpcInfo& call_;
  Lease share_;
};

class CallCounters final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  CallCounters(ScopedTokens& tokens, Pool& calls, Gate::CallListener note)
      : tokens_(tokens), calls_(calls), note_(std::move(note)) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    return std::make_unique<CallCounter>(tokens_, calls_, note_, *call).release();
  }

 private:
  ScopedTokens& tokens_;
  Pool& calls_;
  const Gate::CallListener note_;
};

}  // namespace

void Gate::CountCalls(grpc::ServerBuilder& builder, CallListener listener) {
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<CallCounters>(tokens_, calls_, std::move(listener)));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

std::shared_ptr<grpc::AuthMetadataProcessor> Gate::MakeTokenCheck() {
  return std::make_shared<TokenCheck>(tokens_, metrics_);
}

grpc::Status Gate::Handle(Call* call, const google::protobuf::Descriptor& request,
                          const Body& body) {
  CallLog log{MethodOf(request).name()};
  const Status status = [&]() -> Status {
    ASSIGN_OR_RETURN(Tokens::Bearer bearer, Authenticate(tokens_, call));
    log.caller = bearer.token.name();
    ASSIGN_OR_RETURN(const Caller caller,
                     Admit(std::move(bearer.token), log.method, std::move(bearer.secret_hash)));
    RETURN_IF_ERROR(call_fits);
    return ExplainShortage(body(caller));
  }();
  if (!status.ok()) {
    call->AddTrailingMetadata(kReasonMetadataKey, v1::ErrorReason_Name(ReasonOf(status)));
  }
  return log.End(metrics_, status);
}

grpc::Status Gate::Handle(Call* call, const google::protobuf::Message& request, const Body& body) {
  return Handle(call, *request.GetDescriptor(), [&](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const Caller admitted, AdmitRequest(caller, request));
    return body(admitted);
  });
}

}  // namespace snapvm::server::rpc
