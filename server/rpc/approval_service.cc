#include <memory>

#include "server/api/approvals.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/approval_service.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class ApprovalService final : public v1::ApprovalService::Service, Handlers {
 public:
  ApprovalService(Gate& gate, ApprovalApi& api) : Handlers(gate), api_(api) {}

  grpc::Status ListApprovals(Call* call, const v1::ListApprovalsRequest* in,
                             v1::ListApprovalsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.List(caller, *in, *out); });
  }

  grpc::Status WatchApprovals(Call* call, const v1::WatchApprovalsRequest* in,
                              grpc::ServerWriter<v1::WatchApprovalsResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Watch(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status DecideApproval(Call* call, const v1::DecideApprovalRequest* in,
                              v1::Approval* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Decide(caller, *in, *out); });
  }

 private:
  ApprovalApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeApprovalService(Gate& gate, ApprovalApi& api) {
  return std::make_shared<ApprovalService>(gate, api);
}

}  // namespace snapvm::server::rpc
