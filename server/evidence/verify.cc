#include <functional>
#include <string>

#include "server/core/caller.h"
#include "server/evidence/audit.h"
#include "server/records/database.h"
#include "server/records/paging.h"
#include "server/records/verification.h"
#include "server/session/registry.h"

namespace snapvm::server {

StatusOr<v1::Verification> VerifyRecord(Database& db, SessionRegistry& sessions,
                                        const Caller& caller,
                                        const v1::VerifyRecordRequest& request,
                                        const audit::Progress& progress) {
  if (caller.role() == v1::ROLE_AGENT && (request.daemon() || request.pages())) {
    return Error(v1::NOT_PERMITTED,
                 Cat("the role agent may not verify ",
                     request.daemon() ? "the daemon's record" : "pages", "; ask an auditor"));
  }
  ASSIGN_OR_RETURN(audit::Verifier verifier, audit::Verifier::Create(request.trust()));
  std::string id = audit::kDaemonRecord;
  if (!request.daemon()) {
    ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, request.session()));
    id = session->id();
  }
  return VerifyStoredRecord(db, caller, id, verifier, request.pages(), progress);
}

Status ListDaemonEvents(Database& db, const v1::ListDaemonEventsRequest& in,
                        v1::ListDaemonEventsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  return ListPage(db.catalog(), snapshot::kEvents, snapshot::Key(audit::kDaemonRecord, ""), page,
                  out, *out.mutable_events(), std::identity());
}

}  // namespace snapvm::server
