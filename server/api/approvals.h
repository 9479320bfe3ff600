// The approvers' calls. snapvm/v1/approval_service.proto says what each does.
#pragma once

#include <string>

#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/session/approvals.h"
#include "server/session/registry.h"
#include "snapvm/v1/approval_service.pb.h"

namespace snapvm::server {

// Thread-safe.
class ApprovalApi {
 public:
  ApprovalApi(SessionRegistry& sessions, Approvals& approvals)
      : sessions_(sessions), approvals_(approvals) {}

  Status List(const Caller& caller, const v1::ListApprovalsRequest& in,
              v1::ListApprovalsResponse& out);
  Status Watch(const Caller& caller, const v1::WatchApprovalsRequest& in,
               const StreamWriter<v1::WatchApprovalsResponse>& write, const ClientCall& client);
  Status Decide(const Caller& caller, const v1::DecideApprovalRequest& in, v1::Approval& out);

 private:
  StatusOr<std::string> IdOf(const Caller& caller, const std::string& name) const;

  SessionRegistry& sessions_;
  Approvals& approvals_;
};

}  // namespace snapvm::server
