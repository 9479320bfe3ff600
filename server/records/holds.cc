#include "server/records/holds.h"

#include "server/records/tables.h"

namespace snapvm::server {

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
