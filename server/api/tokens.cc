#include "server/api/tokens.h"

#include <chrono>

#include "server/records/paging.h"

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

Status TokenApi::GetCaller(const Caller& caller, const v1::GetCallerRequest& /*in*/,
                           v1::Token& out) {
  ASSIGN_OR_RETURN(out, WithUsage(caller.token(), After(kMaxUsageWait)));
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
