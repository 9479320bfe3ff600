#include "server/records/session_state.h"

#include <string>

#include "proto/errors.h"

namespace snapvm::server {

v1::Session DescribeStored(const records::Session& record) {
  v1::Session info = record.info();
  if (info.state() == v1::Session::RUNNING) {
    info.set_state(v1::Session::PAUSED);
    info.set_pause_reason(v1::Session::DAEMON_DIED);
  }
  return info;
}

Status RemovedError(const v1::Session& session) {
  const std::string& name = session.name();
  return Error(v1::SESSION_NOT_FOUND,
               session.throw_away()
                   ? Cat("the throw-away copy ", Quoted(name), " has been closed")
                   : Cat("session ", Quoted(name), " has been removed; 'snapctl fork ", name,
                         "' goes on from its last snapshot"));
}

Status FailedError(const v1::Session& session, std::string_view cause) {
  const std::string& name = session.name();
  if (session.throw_away()) {
    return Error(v1::SESSION_FAILED, Cat("the throw-away copy ", Quoted(name), " has failed (",
                                         cause, "); open another"));
  }
  return Error(v1::SESSION_FAILED,
               Cat("session ", Quoted(name), " has failed (", cause, "); 'snapctl resume ", name,
                   "' goes on from its last snapshot, and with --cold boots its disk"));
}

Status CheckLive(const v1::Session& session) {
  if (session.state() == v1::Session::REMOVED) return RemovedError(session);
  if (session.state() != v1::Session::IMPORTED) return OkStatus();
  return Error(v1::SESSION_READ_ONLY,
               Cat("session ", Quoted(session.name()), " was imported, and stays as it is; ",
                   "'snapctl inspect ", session.name(), "' opens a copy"));
}

Status CheckNotPausedAgainst(const Caller& caller, const v1::Session& session) {
  if (session.paused_by().empty() || caller.role() != v1::ROLE_AGENT) return OkStatus();
  return Error(v1::NOT_PERMITTED,
               Cat("session ", Quoted(session.name()), " was paused by the admin ",
                   Quoted(session.paused_by()), ", and only an admin can resume it"));
}

bool HasTtlStopped(const v1::Session& session) {
  return session.settings().pause_at_ttl() && (session.pause_reason() == v1::Session::REQUESTED ||
                                               session.pause_reason() == v1::Session::STANDBY);
}

Status CheckNotThrowAway(const v1::Session& session) {
  if (!session.throw_away()) return OkStatus();
  return Error(v1::SESSION_READ_ONLY,
               Cat(Quoted(session.name()), " is a throw-away copy, which only runs commands and ",
                   "serves files; to keep your work, fork the original"));
}

}  // namespace snapvm::server
