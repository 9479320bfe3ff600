// Issues and withdraws the tokens that callers carry. snapvm/v1/token.proto says what each call
// does.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm {

// Safe to use from many threads.
class TokenClient {
 public:
  explicit TokenClient(const Client& client) : transport_(client.transport()) {}

  // These two are never repeated. If the daemon goes away during one, rotate the token to get a
  // secret that is sure to work.
  absl::StatusOr<v1::IssuedToken> Create(const v1::CreateTokenRequest& request) const;
  absl::StatusOr<v1::IssuedToken> Rotate(const v1::RotateTokenRequest& request) const;

  absl::StatusOr<v1::Token> Update(const v1::UpdateTokenRequest& request) const;
  absl::StatusOr<v1::Token> Revoke(const std::string& name) const;
  absl::StatusOr<std::vector<v1::Token>> List() const;

  absl::StatusOr<v1::IssuedToken> CreateScoped(const v1::CreateScopedTokenRequest& request) const;

  // Who the daemon takes this client for.
  absl::StatusOr<v1::Token> GetCaller() const;
  // The same with no `usage`, and so at once.
  absl::StatusOr<v1::Token> Identify() const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
