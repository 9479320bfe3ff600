#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/token.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

// For counts of stored bytes that are due. After that the answer has what is known.
constexpr std::chrono::seconds kMaxUsageWait(5);

class TokenService final : public v1::TokenService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status CreateToken(Call* call, const v1::CreateTokenRequest* in,
                           v1::IssuedToken* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, context().tokens.Create(caller, *in));
      return OkStatus();
    });
  }

  grpc::Status UpdateToken(Call* call, const v1::UpdateTokenRequest* in, v1::Token* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, context().tokens.Update(caller, *in));
      return OkStatus();
    });
  }

  grpc::Status RotateToken(Call* call, const v1::RotateTokenRequest* in,
                           v1::IssuedToken* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, context().tokens.Rotate(caller, *in));
      return OkStatus();
    });
  }

  grpc::Status RevokeToken(Call* call, const v1::RevokeTokenRequest* in, v1::Token* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, context().tokens.Revoke(caller, in->name()));
      return OkStatus();
    });
  }

  grpc::Status ListTokens(Call* call, const v1::ListTokensRequest* in,
                          v1::ListTokensResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      const Deadline deadline = After(kMaxUsageWait);
      return ListPage(
          context().catalog, kTokens, "", page, *out, *out->mutable_tokens(),
          [&](const records::Token& record) { return WithUsage(record.info(), deadline); });
    });
  }

  grpc::Status GetCaller(Call* call, const v1::GetCallerRequest* in, v1::Token* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, WithUsage(caller.token(), After(kMaxUsageWait)));
      return OkStatus();
    });
  }

 private:
  StatusOr<v1::Token> WithUsage(v1::Token token, Deadline deadline) const {
    if (!token.has_quota()) return token;
    ASSIGN_OR_RETURN(*token.mutable_usage(), context().quotas.UsageOf(token.name()));
    if (token.role() != v1::ROLE_AGENT) return token;
    ASSIGN_OR_RETURN(const auto standing,
                     context().stored_bytes.StandingOf(token.name(), deadline));
    token.mutable_usage()->set_stored_bytes(standing.used_bytes);
    token.mutable_quota()->set_stored_bytes(standing.quota_bytes);
    return token;
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTokenService(Sessions& sessions) {
  return std::make_unique<TokenService>(sessions);
}

}  // namespace snapvm::server::rpc
