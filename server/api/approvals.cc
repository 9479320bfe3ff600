#include "server/api/approvals.h"

#include <utility>

#include "server/core/validation.h"
#include "server/records/paging.h"

namespace snapvm::server {

using v1::Approval;

Status ApprovalApi::List(const Caller& caller, const v1::ListApprovalsRequest& in,
                         v1::ListApprovalsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  ASSIGN_OR_RETURN(const std::string session_id, IdOf(caller, in.session()));
  size_t bytes = 0;
  for (Approval& approval : approvals_.List(caller, session_id)) {
    if (SortKey(approval) <= page.after) continue;
    if (static_cast<size_t>(out.approvals_size()) == page.size || bytes > 2 * kMiB) {
      out.set_next_page_token(PageToken(SortKey(*out.approvals().rbegin())));
      break;
    }
    bytes += approval.ByteSizeLong();
    *out.add_approvals() = std::move(approval);
  }
  return OkStatus();
}

Status ApprovalApi::Watch(const Caller& caller, const v1::WatchApprovalsRequest& in,
                          const StreamWriter<v1::WatchApprovalsResponse>& write,
                          const ClientCall& client) {
  ASSIGN_OR_RETURN(const std::string session_id, IdOf(caller, in.session()));
  const auto send = [&](const Approval* approval) {
    v1::WatchApprovalsResponse update;
    update.set_caught_up(true);
    if (approval != nullptr) *update.mutable_approval() = *approval;
    return write(update);
  };
  return approvals_.Watch(caller, session_id, send, client.cancelled);
}

Status ApprovalApi::Decide(const Caller& caller, const v1::DecideApprovalRequest& in,
                           v1::Approval& out) {
  if (in.decision() != Approval::APPROVED && in.decision() != Approval::REJECTED) {
    return Error(v1::INVALID_REQUEST, "the decision must be APPROVED or REJECTED");
  }
  if (!Approval::Scope_IsValid(in.scope())) {
    return Error(v1::INVALID_REQUEST, "the scope must be ONCE or SESSION");
  }
  RETURN_IF_ERROR(CheckSize("the comment", in.comment().size(), kKiB));
  Approval decision;
  decision.set_id(in.id());
  decision.set_state(in.decision());
  decision.set_scope(in.scope() == Approval::SESSION ? Approval::SESSION : Approval::ONCE);
  decision.set_comment(in.comment());
  ASSIGN_OR_RETURN(out, approvals_.Decide(caller, decision));
  return OkStatus();
}

// Empty for no session.
StatusOr<std::string> ApprovalApi::IdOf(const Caller& caller, const std::string& name) const {
  if (name.empty()) return name;
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
  return session->id();
}

}  // namespace snapvm::server
