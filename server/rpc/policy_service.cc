#include <memory>

#include "server/api/policies.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/policy_service.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class PolicyService final : public v1::PolicyService::Service, Handlers {
 public:
  PolicyService(Gate& gate, PolicyApi& api) : Handlers(gate), api_(api) {}

  grpc::Status GetPolicy(Call* call, const v1::GetPolicyRequest* in,
                         v1::GetPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Get(caller, *in, *out); });
  }

  grpc::Status SetPolicy(Call* call, const v1::SetPolicyRequest* in,
                         v1::SetPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Set(caller, *in, *out); });
  }

  grpc::Status SuggestPolicy(Call* call, const v1::SuggestPolicyRequest* in,
                             v1::SuggestPolicyResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Suggest(caller, *in, *out, ClientOf(call));
    });
  }

 private:
  PolicyApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakePolicyService(Gate& gate, PolicyApi& api) {
  return std::make_shared<PolicyService>(gate, api);
}

}  // namespace snapvm::server::rpc
