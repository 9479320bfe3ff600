#include "server/sharing/ownership.h"

#include "server/sharing/segments.h"

namespace snapvm::server {
namespace {

using Item = v1::RemoteItem;

// An attempt that is older than so many others is no longer on its way.
constexpr int kMaxOpenAttempts = 32;

Status Elsewhere(const std::string& name, std::string_view how) {
  return Error(v1::SESSION_ELSEWHERE, Cat("session ", Quoted(name), " ", how));
}

Status OwnedElsewhere(const Item& item) {
  return Elsewhere(
      item.name(),
      Cat("is owned by the daemon on ", Quoted(item.host()), "; pause and push it ",
          "there, or go on from a copy with 'snapctl fork ", Printable(item.name()), "'"));
}

Status Diverged(const std::string& name) {
  return Elsewhere(name, Cat("has gone on in the bucket without this daemon, as after a backup is ",
                             "restored; fork it to keep this copy's work"));
}

template <typename Claims>
bool IsOurs(const records::SharedSession& theirs, const Claims& claims) {
  return std::find(claims.begin(), claims.end(), theirs.claim()) != claims.end();
}

Item::Kind KindAfter(PushOffer::Role role, Item::Kind before) {
  switch (role) {
    case PushOffer::Role::kOwn:
      return Item::OWNED_SESSION;
    case PushOffer::Role::kRelease:
      return before == Item::OWNED_SESSION ? Item::RELEASED_SESSION : before;
    case PushOffer::Role::kEnd:
    case PushOffer::Role::kLeave:
      return Item::RECORD;
    default:
      return before;
  }
}

}  // namespace

StatusOr<std::optional<records::SharedSession>> CheckOffer(
    const PushOffer& offer, const std::optional<records::SharedSession>& theirs, bool follows) {
  const std::string& name = offer.item.name();
  records::SharedSession next;
  *next.mutable_item() = offer.item;
  const Item::Kind before = theirs ? theirs->item().kind() : Item::RECORD;
  const uint64_t offered = EntriesOf(next);
  const uint64_t there = theirs ? EntriesOf(*theirs) : 0;
  const bool ours = theirs && IsOurs(*theirs, offer.claims);
  const bool owner = offer.role == PushOffer::Role::kOwn || offer.role == PushOffer::Role::kEnd;
  if (theirs && !follows) {
    // A copy may well be behind. Whether it is of the same history, its pull will show.
    if (!owner && there > offered) return std::nullopt;
    return Diverged(name);
  }
  // An owner that has more than the one in this bucket got it from that one, through another
  // bucket.
  const bool succeeds = ours || (owner && offered > there);
  if (before != Item::RECORD && !(succeeds && before == Item::OWNED_SESSION)) {
    if (offered <= there && (ours || !owner)) return std::nullopt;
    return before == Item::OWNED_SESSION ? OwnedElsewhere(theirs->item()) : Diverged(name);
  }
  const Item::Kind after = KindAfter(offer.role, before);
  if (offered < there || (offered == there && after == before)) return std::nullopt;
  next.mutable_item()->set_kind(after);
  if (after != Item::RECORD) next.set_claim(ours ? theirs->claim() : offer.claims.at(0));
  return next;
}

Status CheckClaim(const records::Session& ours,
                  const std::optional<records::SharedSession>& theirs) {
  const std::string& name = ours.info().name();
  if (!theirs || theirs->item().kind() == Item::RECORD) {
    return Elsewhere(name, Cat("has been removed by its owner, or taken to another remote; ",
                               "'snapctl fork ", name, "' goes on from this copy"));
  }
  const Item& item = theirs->item();
  const bool owned = item.kind() != Item::RELEASED_SESSION;
  if (owned && !IsOurs(*theirs, ours.claims())) return OwnedElsewhere(item);
  // If it is still ours, the release did not reach the bucket, or an earlier claim did.
  if (owned ? EntriesOf(*theirs) > ours.last_event()
            : item.record_head() != ours.info().record_head()) {
    return Elsewhere(name, Cat("has gone on elsewhere; first run: snapctl pull ", name));
  }
  return OkStatus();
}

std::vector<std::string> ClaimsForAttempt(const records::Session& ours,
                                          const records::SharedSession& theirs) {
  // Where the bucket has none of ours, the first place gets a word that no bucket has.
  std::vector<std::string> claims = {IsOurs(theirs, ours.claims()) ? theirs.claim()
                                                                   : snapshot::NewId()};
  for (int i = std::max(1, ours.claims_size() - kMaxOpenAttempts); i < ours.claims_size(); ++i) {
    claims.push_back(ours.claims(i));
  }
  claims.push_back(snapshot::NewId());
  return claims;
}

}  // namespace snapvm::server
