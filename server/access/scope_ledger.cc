#include "server/access/scope_ledger.h"

#include <algorithm>
#include <vector>

#include "absl/time/time.h"
#include "proto/times.h"
#include "server/access/scope.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxSignersOfSession = 64;

// Clients ask again at each connection. So that this costs no write, a restart may take this much
// from a signer's life.
constexpr int64_t kSignerSlackSeconds = 600;

// Nothing is ever taken from the daemon's record, and no quota counts it. So it is not told of a
// renewal that adds less than this, and takes only so many publishings of a session in a day.
constexpr int64_t kUnrecordedRenewalSeconds = 3600;
constexpr uint32_t kMaxPublishingsADay = 256;
constexpr int64_t kSecondsADay = 86400;

bool HasSignerLapsed(int64_t issue_seconds, int64_t now) {
  return now >= issue_seconds + kSignerLifetime.count();
}

// A signer goes with its row, and may have been issued again within the slack.
bool HasRowLapsed(const records::ScopedTokens& row, int64_t now) {
  return row.published().expire_time().seconds() < now && row.day() != now / kSecondsADay &&
         std::all_of(row.signers().begin(), row.signers().end(), [now](const auto& signer) {
           return HasSignerLapsed(signer.second + kSignerSlackSeconds, now);
         });
}

bool IsSmallRenewal(const records::ScopedTokens& row, const v1::Token& claims, int64_t now) {
  const v1::Token& former = row.published();
  return former.name() == claims.name() && former.expire_time().seconds() > now &&
         former.scope().SerializeAsString() == claims.scope().SerializeAsString() &&
         claims.expire_time().seconds() < row.recorded_expiry() + kUnrecordedRenewalSeconds;
}

}  // namespace

StatusOr<std::optional<records::ScopedTokens>> ScopeLedger::Find(
    const std::string& session_id) const {
  return db_.catalog().Find(kScopedTokens, session_id);
}

Status ScopeLedger::NoteSigner(const std::string& session_id, const std::string& maker) {
  const MutexLock lock(MutexOf(session_id));
  ASSIGN_OR_RETURN(const auto stored, Find(session_id));
  records::ScopedTokens row = stored.value_or(records::ScopedTokens());
  auto& signers = *row.mutable_signers();
  const int64_t now = TimestampNow().seconds();
  if (now - signers[maker] < kSignerSlackSeconds) return OkStatus();
  signers[maker] = now;
  for (auto it = signers.begin(); it != signers.end();) {
    it = HasSignerLapsed(it->second, now) ? signers.erase(it) : std::next(it);
  }
  if (signers.size() > kMaxSignersOfSession) {
    return Error(
        v1::LIMIT_EXCEEDED,
        Cat(kMaxSignersOfSession, " callers have made a token for this session's guest in ",
            "the last 24 hours, which is the limit; give yours a lifetime"));
  }
  snapshot::Transaction transaction;
  transaction.Put(kScopedTokens, session_id, row);
  return db_.catalog().Commit(transaction);
}

Status ScopeLedger::Publish(const v1::Session& session, const v1::Token& claims,
                            const std::string& tag) {
  const MutexLock lock(MutexOf(session.id()));
  ASSIGN_OR_RETURN(const auto stored, Find(session.id()));
  records::ScopedTokens row = stored.value_or(records::ScopedTokens());
  const int64_t now = TimestampNow().seconds();
  const bool recorded = !IsSmallRenewal(row, claims, now);
  if (recorded) {
    row.set_publishings(row.day() == now / kSecondsADay ? row.publishings() + 1 : 1);
    row.set_day(now / kSecondsADay);
    row.set_recorded_expiry(claims.expire_time().seconds());
    if (row.publishings() > kMaxPublishingsADay) {
      return Error(v1::LIMIT_EXCEEDED,
                   Cat("the ports of ", Quoted(session.name()), " have been published ",
                       kMaxPublishingsADay, " times today, which is the limit"));
    }
  }
  *row.mutable_published() = claims;
  row.set_published_tag(tag);
  snapshot::Transaction transaction;
  transaction.Put(kScopedTokens, session.id(), row);
  if (!recorded) return db_.catalog().Commit(transaction);
  v1::Event event;
  event.set_kind(v1::Event::TOKEN_CHANGED);
  event.set_caller(claims.name());
  event.set_detail(Cat(
      DescribeScope(claims.scope()), " of ", session.name(), " (session ", session.id(),
      "): published until ",
      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(claims.expire_time().seconds()),
                       absl::UTCTimeZone())));
  return db_.daemon_log().Commit(std::move(transaction), std::move(event));
}

Status ScopeLedger::Sweep() {
  const int64_t now = TimestampNow().seconds();
  std::vector<std::string> lapsed;
  RETURN_IF_ERROR(db_.catalog().Scan(kScopedTokens, "", "",
                                     [&](std::string_view id, const records::ScopedTokens& row) {
                                       if (HasRowLapsed(row, now)) lapsed.emplace_back(id);
                                       return true;
                                     }));
  for (const std::string& id : lapsed) {
    const MutexLock lock(MutexOf(id));
    ASSIGN_OR_RETURN(const auto row, Find(id));
    if (!row || !HasRowLapsed(*row, now)) continue;
    snapshot::Transaction transaction;
    transaction.Erase(kScopedTokens, id);
    RETURN_IF_ERROR(db_.catalog().Commit(transaction));
  }
  return OkStatus();
}

Mutex& ScopeLedger::MutexOf(const std::string& session_id) {
  return mutexes_[std::hash<std::string>()(session_id) % mutexes_.size()];
}

}  // namespace snapvm::server
