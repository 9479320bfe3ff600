#include "server/api/policies.h"

#include <string_view>

#include "policy/suggest.h"
#include "server/api/session_call.h"
#include "server/session/policy.h"

namespace snapvm::server {

Status PolicyApi::Get(const Caller& caller, const v1::GetPolicyRequest& in,
                      v1::GetPolicyResponse& out) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  ASSIGN_OR_RETURN(*out.mutable_policy(), session->policy().Get());
  ASSIGN_OR_RETURN(const auto decisions, session->policy().Decisions());
  out.mutable_decisions()->Add(decisions.begin(), decisions.end());
  return OkStatus();
}

Status PolicyApi::Set(const Caller& caller, const v1::SetPolicyRequest& in,
                      v1::SetPolicyResponse& out) {
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  if (!in.has_policy() && !in.has_additions()) {
    return Error(v1::INVALID_REQUEST, "give `policy` or `additions`");
  }
  using Change = SessionPolicy::Change;
  ASSIGN_OR_RETURN(*out.mutable_step(), on.session->steps().SetPolicy(
                                            in.has_policy() ? Change::kReplace : Change::kAdd,
                                            in.has_policy() ? in.policy() : in.additions(),
                                            {v1::Step::SET_POLICY, "", in.labels(), on.request}));
  ASSIGN_OR_RETURN(*out.mutable_policy(), on.session->policy().Get());
  return OkStatus();
}

Status PolicyApi::Suggest(const Caller& caller, const v1::SuggestPolicyRequest& in,
                          v1::SuggestPolicyResponse& out, const ClientCall& client) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  policy::Suggester suggester(in.include_refused());
  const auto take = [&](std::string_view, const v1::Event& event) -> StatusOr<bool> {
    if (client.cancelled()) return vmm::CallerGone();
    suggester.Take(event);
    return true;
  };
  RETURN_IF_ERROR(
      db_.catalog().Scan(snapshot::kEvents, snapshot::Key(session->id(), ""), "", take));
  ASSIGN_OR_RETURN(const v1::Policy present, session->policy().Get());
  ASSIGN_OR_RETURN(out, suggester.Finish(present));
  return OkStatus();
}

}  // namespace snapvm::server
