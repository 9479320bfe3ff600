#include "server/sharing/bucket_ownership.h"

#include <memory>

#include "server/records/tables.h"
#include "server/sharing/ownership.h"

namespace snapvm::server {

StatusOr<std::string> BucketOwnership::BucketIdOf(const std::string& remote_name) const {
  ASSIGN_OR_RETURN(const auto remote, remotes_.Find(remote_name));
  return remote->ledger.bucket_id();
}

Status BucketOwnership::Claim(
    records::Session session,
    const std::function<Status(const std::vector<std::string>&)>& remember) {
  const v1::Session& info = session.info();
  const std::shared_ptr<Remote> remote = remotes_.FindBucket(info.bucket_id());
  if (remote == nullptr) {
    return Error(v1::REMOTE_NOT_FOUND,
                 Cat("session ", Quoted(info.name()), " was released to a remote that has been ",
                     "removed; add that again, or fork the session"));
  }
  ASSIGN_OR_RETURN(const RemoteHandle handle,
                   remotes_.Acquire(remote, [&](auto...) { return shutdown_.Check(); }));
  // It always makes an entry. A release whose answer was lost may still be on its way, and must
  // find its number taken.
  const auto prepare = [&]() -> StatusOr<records::LedgerEntry> {
    ASSIGN_OR_RETURN(const auto theirs, handle.ledger().Find(kSharedSessions, info.id()));
    RETURN_IF_ERROR(CheckClaim(session, theirs));
    const std::vector<std::string> claims = ClaimsForAttempt(session, *theirs);
    RETURN_IF_ERROR(remember(claims));
    session.mutable_claims()->Assign(claims.begin(), claims.end());
    records::LedgerEntry entry;
    records::SharedSession& next = *entry.add_sessions() = *theirs;
    next.set_claim(claims.back());
    next.mutable_item()->set_kind(v1::RemoteItem::OWNED_SESSION);
    remotes_.Stamp(*next.mutable_item());
    return entry;
  };
  Status status = handle.ledger().CatchUp(*handle.transfer);
  if (status.ok()) status = handle.ledger().Append(prepare, *handle.transfer);
  if (ReasonOf(status) == v1::SESSION_ELSEWHERE) return status;
  return Annotate(status,
                  Cat("session ", Quoted(info.name()), " is released, and cannot be claimed"));
}

StatusOr<bool> BucketOwnership::MayStillOwn(const records::Session& session) const {
  const std::shared_ptr<Remote> remote = remotes_.FindBucket(session.info().bucket_id());
  if (remote == nullptr) return false;
  ASSIGN_OR_RETURN(const auto theirs, remote->ledger.Find(kSharedSessions, session.info().id()));
  if (!CheckClaim(session, theirs).ok()) return false;
  return theirs->item().kind() == v1::RemoteItem::OWNED_SESSION || session.claims_size() > 1;
}

}  // namespace snapvm::server
