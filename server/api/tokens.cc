#include "server/api/tokens.h"

#include <chrono>

#include "server/records/paging.h"
#include "server/records/session_state.h"

namespace snapvm::server {
namespace {

// For counts of stored bytes that are due. After that the answer has what is known.
constexpr std::chrono::seconds kMaxUsageWait(5);

}  // namespace

Status TokenApi::List(const Caller& /*caller*/, const v1::ListTokensRequest& in,
                      v1::ListTokensResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  const Deadline deadline = After(kMaxUsageWait);
  return ListPage(db_.catalog(), kTokens, "", page, out, *out.mutable_tokens(),
                  [&](const records::Token& record) { return WithUsage(record.info(), deadline); });
}

Status TokenApi::GetCaller(const Caller& caller, const v1::GetCallerRequest& in, v1::Token& out) {
  if (caller.is_scoped())
    RETURN_IF_ERROR(sessions_.Find(caller, caller.scope().session()).status());
  out = caller.token();
  if (in.without_usage()) return OkStatus();
  ASSIGN_OR_RETURN(out, WithUsage(caller.token(), After(kMaxUsageWait)));
  return OkStatus();
}

Status TokenApi::CreateScoped(const Caller& caller, const v1::CreateScopedTokenRequest& in,
                              v1::IssuedToken& out) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.scope().session()));
  const v1::Session info = session->Describe();
  RETURN_IF_ERROR(CheckLive(info));
  ASSIGN_OR_RETURN(out, scoped_.Create(caller, info, in));
  return OkStatus();
}

StatusOr<v1::Token> TokenApi::WithUsage(v1::Token token, Deadline deadline) const {
  if (!token.has_quota()) return token;
  ASSIGN_OR_RETURN(*token.mutable_usage(), quotas_.UsageOf(token.name()));
  if (token.role() != v1::ROLE_AGENT) return token;
  ASSIGN_OR_RETURN(const auto usage, stored_bytes_.UsageOf(token.name(), deadline));
  token.mutable_usage()->set_stored_bytes(usage.used_bytes);
  token.mutable_quota()->set_stored_bytes(usage.quota_bytes);
  return token;
}

}  // namespace snapvm::server
