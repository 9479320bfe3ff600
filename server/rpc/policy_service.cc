#include "policy/suggest.h"
#include "server/rpc/handlers.h"
#include "server/session/policy.h"
#include "snapvm/v1/policy_service.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class PolicyService final : public v1::PolicyService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status GetPolicy(Call* call, const v1::GetPolicyRequest* in,
                         v1::GetPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      ASSIGN_OR_RETURN(*out->mutable_policy(), session->policy().Get());
      ASSIGN_OR_RETURN(const auto decisions, session->policy().Decisions());
      out->mutable_decisions()->Add(decisions.begin(), decisions.end());
      return OkStatus();
    });
  }

  grpc::Status SetPolicy(Call* call, const v1::SetPolicyRequest* in,
                         v1::SetPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, *in));
      if (!in->has_policy() && !in->has_additions()) {
        return Error(v1::INVALID_REQUEST, "give `policy` or `additions`");
      }
      using Change = SessionPolicy::Change;
      ASSIGN_OR_RETURN(
          *out->mutable_step(),
          on.session->policy().Set(in->has_policy() ? Change::kReplace : Change::kAdd,
                                   in->has_policy() ? in->policy() : in->additions(),
                                   {v1::Step::SET_POLICY, "", in->labels(), on.request}));
      ASSIGN_OR_RETURN(*out->mutable_policy(), on.session->policy().Get());
      return OkStatus();
    });
  }

  grpc::Status SuggestPolicy(Call* call, const v1::SuggestPolicyRequest* in,
                             v1::SuggestPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      policy::Suggester suggester(in->include_refused());
      const auto take = [&](std::string_view, const v1::Event& event) -> StatusOr<bool> {
        if (call->IsCancelled()) return vmm::CallerGone();
        suggester.Take(event);
        return true;
      };
      RETURN_IF_ERROR(
          context().catalog.Scan(snapshot::kEvents, snapshot::Key(session->id(), ""), "", take));
      ASSIGN_OR_RETURN(const v1::Policy present, session->policy().Get());
      ASSIGN_OR_RETURN(*out, suggester.Finish(present));
      return OkStatus();
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakePolicyService(Sessions& sessions) {
  return std::make_unique<PolicyService>(sessions);
}

}  // namespace snapvm::server::rpc
