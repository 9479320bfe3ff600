#include "server/core/caller.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

v1::Token NamelessAdmin() {
  v1::Token token;
  token.set_role(v1::ROLE_ADMIN);
  return token;
}

}  // namespace

Caller::Caller() : Caller(NamelessAdmin(), Need::kUse) {}

Caller::Caller(v1::Token token, Need need, std::string secret_hash)
    : token_(std::make_shared<const v1::Token>(std::move(token))),
      need_(need),
      secret_hash_(std::move(secret_hash)) {}

Caller Caller::Needing(Need need) const {
  Caller same = *this;
  same.need_ = need;
  return same;
}

Caller Caller::WithRequestInScope() const {
  Caller same = *this;
  same.request_in_scope_ = true;
  return same;
}

bool Caller::Sees(const v1::Session& session) const {
  if (is_scoped() &&
      (session.id() != scope().session() || session.state() == v1::Session::IMPORTED ||
       !(scope().guest() || request_in_scope_))) {
    return false;
  }
  // An imported session's owner was a caller of another daemon, whatever its name.
  const bool own = session.owner() == name() && session.state() != v1::Session::IMPORTED;
  return own || is_admin() || role() == v1::ROLE_AUDITOR || role() == v1::ROLE_APPROVER;
}

bool Caller::MayUse(const v1::Session& session) const {
  if (session.state() == v1::Session::IMPORTED || !Sees(session)) return false;
  if (is_admin()) return true;
  return session.owner() == name() && (role() == v1::ROLE_AGENT || session.throw_away());
}

Status Caller::CheckNeed(const v1::Session& session) const {
  if (need_ == Need::kRead) return OkStatus();
  if (is_scoped() && session.state() == v1::Session::REMOVED) return ScopeRemoved();
  if (MayUse(session)) return OkStatus();
  const std::string instead = Cat("'snapctl inspect ", session.name(), "' opens a copy");
  if (session.state() == v1::Session::IMPORTED) {
    return Error(v1::SESSION_READ_ONLY, Cat("session ", Quoted(session.name()),
                                            " was imported, and stays as it is; ", instead));
  }
  return Error(v1::NOT_PERMITTED, Cat("the role ", RoleName(role()), " may not use session ",
                                      Quoted(session.name()), "; ", instead));
}

Status ScopeRemoved() {
  return Error(v1::SESSION_NOT_FOUND, "the session of this token has been removed");
}

std::string RoleName(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

}  // namespace snapvm::server
