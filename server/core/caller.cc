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

Caller::Caller(v1::Token token, Need need)
    : token_(std::make_shared<const v1::Token>(std::move(token))), need_(need) {}

Caller Caller::Needing(Need need) const {
  Caller same = *this;
  same.need_ = need;
  return same;
}

bool Caller::Sees(const v1::Session& session) const {
  // An imported session's owner was a caller of another daemon, whatever its name.
  const bool own = session.owner() == name() && session.state() != v1::Session::IMPORTED;
  return own || is_admin() || role() == v1::ROLE_AUDITOR || role() == v1::ROLE_APPROVER;
}

bool Caller::MayUse(const v1::Session& session) const {
  if (session.state() == v1::Session::IMPORTED) return false;
  if (is_admin()) return true;
  return session.owner() == name() && (role() == v1::ROLE_AGENT || session.throw_away());
}

Status Caller::CheckNeed(const v1::Session& session) const {
  if (need_ == Need::kRead || MayUse(session)) return OkStatus();
  const std::string instead = Cat("'snapctl inspect ", session.name(), "' opens a copy");
  if (session.state() == v1::Session::IMPORTED) {
    return Error(v1::SESSION_READ_ONLY, Cat("session ", Quoted(session.name()),
                                            " was imported, and stays as it is; ", instead));
  }
  return Error(v1::NOT_PERMITTED, Cat("the role ", RoleName(role()), " may not use session ",
                                      Quoted(session.name()), "; ", instead));
}

std::string RoleName(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

}  // namespace snapvm::server
