#include "snapvm/token.h"

#include "clients/cpp/lists.h"

namespace snapvm {
namespace {

StatusOr<v1::IssuedToken> Issue(sdk::Transport& transport, std::string_view method,
                                const sdk::Message& request) {
  return transport.Unary<v1::IssuedToken>(method, request, transport.QueryOnce());
}

}  // namespace

StatusOr<v1::IssuedToken> TokenClient::Create(const v1::CreateTokenRequest& request) const {
  return Issue(*transport_, "TokenService/CreateToken", request);
}

StatusOr<v1::IssuedToken> TokenClient::Rotate(const v1::RotateTokenRequest& request) const {
  return Issue(*transport_, "TokenService/RotateToken", request);
}

StatusOr<v1::Token> TokenClient::Update(const v1::UpdateTokenRequest& request) const {
  return transport_->Unary<v1::Token>("TokenService/UpdateToken", request, transport_->Query());
}

StatusOr<v1::Token> TokenClient::Revoke(const std::string& name) const {
  v1::RevokeTokenRequest request;
  request.set_name(name);
  return transport_->Unary<v1::Token>("TokenService/RevokeToken", request, transport_->Query());
}

StatusOr<std::vector<v1::Token>> TokenClient::List() const {
  return sdk::ListAll(*transport_, "TokenService/ListTokens", v1::ListTokensRequest(),
                      &v1::ListTokensResponse::mutable_tokens, transport_->Query());
}

StatusOr<v1::IssuedToken> TokenClient::CreateScoped(
    const v1::CreateScopedTokenRequest& request) const {
  return transport_->Unary<v1::IssuedToken>("TokenService/CreateScopedToken", request,
                                            transport_->Query());
}

StatusOr<v1::Token> TokenClient::Identify() const {
  v1::GetCallerRequest request;
  request.set_without_usage(true);
  return transport_->Unary<v1::Token>("TokenService/GetCaller", request, transport_->Query());
}

StatusOr<v1::Token> TokenClient::GetCaller() const {
  return transport_->Unary<v1::Token>("TokenService/GetCaller", v1::GetCallerRequest(),
                                      transport_->Query());
}

}  // namespace snapvm
