#include <memory>

#include "server/access/tokens.h"
#include "server/api/tokens.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/token.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class TokenService final : public v1::TokenService::Service, Handlers {
 public:
  TokenService(Gate& gate, Tokens& tokens, TokenApi& api)
      : Handlers(gate), tokens_(tokens), api_(api) {}

  grpc::Status CreateToken(Call* call, const v1::CreateTokenRequest* in,
                           v1::IssuedToken* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, tokens_.Create(caller, *in)); });
  }

  grpc::Status UpdateToken(Call* call, const v1::UpdateTokenRequest* in, v1::Token* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, tokens_.Update(caller, *in)); });
  }

  grpc::Status RotateToken(Call* call, const v1::RotateTokenRequest* in,
                           v1::IssuedToken* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, tokens_.Rotate(caller, *in)); });
  }

  grpc::Status RevokeToken(Call* call, const v1::RevokeTokenRequest* in, v1::Token* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, tokens_.Revoke(caller, in->name()));
    });
  }

  grpc::Status ListTokens(Call* call, const v1::ListTokensRequest* in,
                          v1::ListTokensResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.List(caller, *in, *out); });
  }

  grpc::Status GetCaller(Call* call, const v1::GetCallerRequest* in, v1::Token* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return api_.GetCaller(caller, *in, *out); });
  }

  grpc::Status CreateScopedToken(Call* call, const v1::CreateScopedTokenRequest* in,
                                 v1::IssuedToken* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return api_.CreateScoped(caller, *in, *out); });
  }

 private:
  Tokens& tokens_;
  TokenApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeTokenService(Gate& gate, Tokens& tokens, TokenApi& api) {
  return std::make_shared<TokenService>(gate, tokens, api);
}

}  // namespace snapvm::server::rpc
