// Who makes a call, and which sessions that lets it reach.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "snapvm/v1/session.pb.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm::server {

// What a call does to the session that it names.
enum class Need {
  kRead,  // Looks at its records and snapshots.
  kUse,   // Changes it, wakes it, or runs anything in its guest.
};

// Cheap to copy. methods.h says which calls a role may make; this says on what.
class Caller {
 public:
  // The daemon itself, which has no name and may do anything.
  Caller();
  Caller(v1::Token token, Need need, std::string secret_hash = "");

  const v1::Token& token() const { return *token_; }
  const std::string& name() const { return token_->name(); }
  v1::Role role() const { return token_->role(); }
  bool is_admin() const { return role() == v1::ROLE_ADMIN; }

  // A scoped caller has its maker's name and role, and sees one session at most.
  bool is_scoped() const { return token_->has_scope(); }
  const v1::Scope& scope() const { return token_->scope(); }

  // Of the secret that the call carried. Empty if it carried none, or a scoped token's.
  const std::string& secret_hash() const { return secret_hash_; }

  // Its name in a Pool.
  std::string tenant() const { return is_admin() ? "" : name(); }

  // The same caller, for a part of a call that needs something else than the whole.
  Caller Needing(Need need) const;

  // For AdmitRequest alone.
  Caller WithRequestInScope() const;

  // Whether it may know that the session exists.
  bool Sees(const v1::Session& session) const;
  bool MayUse(const v1::Session& session) const;

  // Whether it may do to a session that it sees what its call needs.
  Status CheckNeed(const v1::Session& session) const;

 private:
  std::shared_ptr<const v1::Token> token_;
  Need need_ = Need::kUse;
  std::string secret_hash_;
  bool request_in_scope_ = false;
};

// What a scoped token's call fails with once its session has been removed.
Status ScopeRemoved();

// Such as "agent".
std::string RoleName(v1::Role role);

}  // namespace snapvm::server
