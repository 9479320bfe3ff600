#include "server/records/holds.h"

#include "server/records/daemon_log.h"
#include "server/records/session_index.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxHoldReasonBytes = kKiB;

Status CommitHold(Context& context, snapshot::Transaction transaction, v1::Event::Kind kind,
                  const Caller& caller, const v1::Hold& hold) {
  v1::Event event;
  event.set_kind(kind);
  event.set_caller(caller.name());
  event.set_detail(Cat(hold.session_name(), " (session ", hold.session_id(), ", holder ",
                       hold.holder(), ")", hold.reason().empty() ? "" : ": ", hold.reason()));
  return CommitWithDaemonEvent(context, std::move(transaction), std::move(event));
}

}  // namespace

StatusOr<v1::Hold> PlaceHold(Sessions& sessions, const Caller& caller,
                             const v1::PlaceHoldRequest& request) {
  Context& context = sessions.context();
  RETURN_IF_ERROR(CheckSize("the reason", request.reason().size(), kMaxHoldReasonBytes));
  ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, request.session()));
  ASSIGN_OR_RETURN(const Lease claim, ClaimRecord(context, session->id()));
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
  RETURN_IF_ERROR(
      CommitHold(context, std::move(transaction), v1::Event::HOLD_PLACED, caller, hold));
  return hold;
}

StatusOr<bool> ReleaseHold(Sessions& sessions, const Caller& caller,
                           const v1::ReleaseHoldRequest& request) {
  Context& context = sessions.context();
  const std::string& holder = request.holder().empty() ? caller.name() : request.holder();
  if (holder != caller.name() && !caller.is_admin()) {
    return Error(v1::NOT_PERMITTED, Cat("only ", Quoted(holder), " or an admin may end that hold"));
  }
  ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, request.session()));
  ASSIGN_OR_RETURN(const Lease claim, ClaimRecord(context, session->id()));
  const std::string key = snapshot::Key(session->id(), holder);
  ASSIGN_OR_RETURN(const std::optional<v1::Hold> hold, context.catalog.Find(kHolds, key));
  if (!hold) return false;
  snapshot::Transaction transaction;
  transaction.Erase(kHolds, key);
  RETURN_IF_ERROR(
      CommitHold(context, std::move(transaction), v1::Event::HOLD_RELEASED, caller, *hold));
  return true;
}

StatusOr<std::optional<v1::Hold>> FindHold(const snapshot::Records& records,
                                           const std::string& session_id) {
  std::optional<v1::Hold> found;
  RETURN_IF_ERROR(records.Scan(kHolds, snapshot::Key(session_id, ""), "",
                               [&](std::string_view, const v1::Hold& hold) {
                                 found = hold;
                                 return false;
                               }));
  return found;
}

Status CheckNotHeld(const snapshot::Records& records, const std::string& session_id) {
  ASSIGN_OR_RETURN(const std::optional<v1::Hold> hold, FindHold(records, session_id));
  if (!hold) return OkStatus();
  return Error(v1::SESSION_HELD,
               Cat("session ", Quoted(hold->session_name()), " is under an audit hold by ",
                   Quoted(hold->holder()), "; 'snapctl audit holds' says why"));
}

}  // namespace snapvm::server
