#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "server/session/approvals.h"
#include "snapvm/v1/approval_service.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

using v1::Approval;

class ApprovalService final : public v1::ApprovalService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status ListApprovals(Call* call, const v1::ListApprovalsRequest* in,
                             v1::ListApprovalsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      ASSIGN_OR_RETURN(const std::string session_id, IdOf(caller, in->session()));
      size_t bytes = 0;
      for (Approval& approval : context().approvals->List(caller, session_id)) {
        if (SortKey(approval) <= page.after) continue;
        if (static_cast<size_t>(out->approvals_size()) == page.size || bytes > 2 * kMiB) {
          out->set_next_page_token(PageToken(SortKey(*out->approvals().rbegin())));
          break;
        }
        bytes += approval.ByteSizeLong();
        *out->add_approvals() = std::move(approval);
      }
      return OkStatus();
    });
  }

  grpc::Status WatchApprovals(Call* call, const v1::WatchApprovalsRequest* in,
                              grpc::ServerWriter<v1::WatchApprovalsResponse>* updates) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const std::string session_id, IdOf(caller, in->session()));
      const auto send = [&](const Approval* approval) {
        v1::WatchApprovalsResponse update;
        update.set_caught_up(true);
        if (approval != nullptr) *update.mutable_approval() = *approval;
        return Send(updates, update);
      };
      return context().approvals->Watch(caller, session_id, send, CancelledFn(call));
    });
  }

  grpc::Status DecideApproval(Call* call, const v1::DecideApprovalRequest* in,
                              Approval* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      if (in->decision() != Approval::APPROVED && in->decision() != Approval::REJECTED) {
        return Error(v1::INVALID_REQUEST, "the decision must be APPROVED or REJECTED");
      }
      if (!Approval::Scope_IsValid(in->scope())) {
        return Error(v1::INVALID_REQUEST, "the scope must be ONCE or SESSION");
      }
      RETURN_IF_ERROR(CheckSize("the comment", in->comment().size(), kKiB));
      Approval decision;
      decision.set_id(in->id());
      decision.set_state(in->decision());
      decision.set_scope(in->scope() == Approval::SESSION ? Approval::SESSION : Approval::ONCE);
      decision.set_comment(in->comment());
      ASSIGN_OR_RETURN(*out, context().approvals->Decide(caller, decision));
      return OkStatus();
    });
  }

 private:
  // Empty for no session.
  StatusOr<std::string> IdOf(const Caller& caller, const std::string& name) const {
    if (name.empty()) return name;
    ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
    return session->id();
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeApprovalService(Sessions& sessions) {
  return std::make_unique<ApprovalService>(sessions);
}

}  // namespace snapvm::server::rpc
