#include "server/evidence/holds.h"

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/records/paging.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxHoldReasonBytes = kKiB;

Status CommitHold(Database& db, snapshot::Transaction transaction, v1::Event::Kind kind,
                  const Caller& caller, const v1::Hold& hold) {
  v1::Event event;
  event.set_kind(kind);
  event.set_caller(caller.name());
  event.set_detail(Cat(hold.session_name(), " (session ", hold.session_id(), ", holder ",
                       hold.holder(), ")", hold.reason().empty() ? "" : ": ", hold.reason()));
  return db.daemon_log().Commit(std::move(transaction), std::move(event));
}

}  // namespace

StatusOr<v1::Hold> PlaceHold(Database& db, SessionRegistry& sessions, const Caller& caller,
                             const v1::PlaceHoldRequest& request) {
  RETURN_IF_ERROR(CheckSize("the reason", request.reason().size(), kMaxHoldReasonBytes));
  ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, request.session()));
  ASSIGN_OR_RETURN(const Lease lock, LockRecord(db, session->id()));
  // It may have been purged while we waited.
  ASSIGN_OR_RETURN(const v1::Session info, sessions.Describe(session->id()));
  RETURN_IF_ERROR(CheckNotThrowAway(info));
  v1::Hold hold;
  hold.set_session_id(info.id());
  hold.set_session_name(info.name());
  hold.set_reason(Printable(request.reason()));
  hold.set_holder(caller.name());
  *hold.mutable_create_time() = TimestampNow();
  snapshot::Transaction transaction;
  transaction.Put(kHolds, snapshot::Key(info.id(), hold.holder()), hold);
  RETURN_IF_ERROR(CommitHold(db, std::move(transaction), v1::Event::HOLD_PLACED, caller, hold));
  return hold;
}

StatusOr<bool> ReleaseHold(Database& db, SessionRegistry& sessions, const Caller& caller,
                           const v1::ReleaseHoldRequest& request) {
  const std::string& holder = request.holder().empty() ? caller.name() : request.holder();
  if (holder != caller.name() && !caller.is_admin()) {
    return Error(v1::NOT_PERMITTED, Cat("only ", Quoted(holder), " or an admin may end that hold"));
  }
  ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, request.session()));
  ASSIGN_OR_RETURN(const Lease lock, LockRecord(db, session->id()));
  const std::string key = snapshot::Key(session->id(), holder);
  ASSIGN_OR_RETURN(const std::optional<v1::Hold> hold, db.catalog().Find(kHolds, key));
  if (!hold) return false;
  snapshot::Transaction transaction;
  transaction.Erase(kHolds, key);
  RETURN_IF_ERROR(CommitHold(db, std::move(transaction), v1::Event::HOLD_RELEASED, caller, *hold));
  return true;
}

Status ListHolds(Database& db, const v1::ListHoldsRequest& in, v1::ListHoldsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  return ListPage(db.catalog(), kHolds, "", page, out, *out.mutable_holds(), std::identity());
}

}  // namespace snapvm::server
