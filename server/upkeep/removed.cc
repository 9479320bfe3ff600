#include "server/upkeep/removed.h"

#include <algorithm>
#include <stop_token>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/repeat.h"
#include "server/records/request.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

// Between tries at what a purge had to leave behind.
constexpr Duration kSweepInterval = std::chrono::seconds(10);

// Between looks for sessions whose time is up, each of which reads all removed sessions.
Duration ExpiryInterval(Duration keep_removed) {
  return std::clamp<Duration>(keep_removed / 16, std::chrono::seconds(1), std::chrono::hours(1));
}

// `at_start`, no throw-away copy is open, so those on record were left by a daemon that died.
Status FinishErasures(Database& db, Purger& purger, const ShutdownFlag& shutdown, bool at_start) {
  const auto finish = [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto record, db.catalog().Find(snapshot::kSessions, link.id()));
    Status status;
    if (!record && !at_start) status = purger.FinishErasure(link.id());
    if (record && at_start && record->info().throw_away()) status = purger.EraseCopy(link.id());
    if (!status.ok() && ReasonOf(status) != v1::SNAPSHOT_IN_USE && !shutdown.is_set()) {
      Log(LogLevel::kError, "session ", link.id(), ": cannot erase it: ", status.message());
    }
    return !shutdown.is_set();
  };
  return db.catalog().Scan(kErasures, "", "", finish);
}

StatusOr<bool> HasKeptSnapshot(Database& db, const std::string& id) {
  bool kept = false;
  const auto look = [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto record, db.catalog().Find(snapshot::kSnapshots, link.id()));
    kept = record && record->info().kept();
    return !kept;
  };
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kSessionSnapshots, snapshot::Key(id, ""), "", look));
  return kept;
}

Status PurgeIfExpired(Database& db, SessionRegistry& sessions, Purger& purger,
                      const std::string& id, Duration keep_removed) {
  ASSIGN_OR_RETURN(const v1::Session session, sessions.Describe(id));
  ASSIGN_OR_RETURN(auto since, db.catalog().Find(kGivenUp, id));
  if (session.state() == v1::Session::REMOVED) since = session.remove_time();
  // Since the scan began, it may have been purged and imported again.
  if (!since || Between(*since, TimestampNow()) < keep_removed) return OkStatus();
  // Someone asked for that snapshot, and its session says who may use it and under what policy.
  ASSIGN_OR_RETURN(const bool kept, HasKeptSnapshot(db, id));
  if (kept) return OkStatus();
  return purger.PurgeSession(
      id, Cat("it was removed more than ", FormatDuration(keep_removed), " ago"), Request());
}

Status PurgeExpired(Database& db, SessionRegistry& sessions, Purger& purger,
                    const ShutdownFlag& shutdown, Duration keep_removed,
                    const std::stop_token& stop) {
  const auto purge = [&](const std::string& id) {
    const Status status = PurgeIfExpired(db, sessions, purger, id, keep_removed);
    if (!status.ok() && ReasonOf(status) != v1::SESSION_NOT_FOUND &&
        ReasonOf(status) != v1::SESSION_HELD) {
      Log(LogLevel::kError, "session ", id, ": cannot purge it: ", status.message());
    }
    return !stop.stop_requested() && !shutdown.is_set();
  };
  RETURN_IF_ERROR(db.catalog().Scan(
      kGivenUp, "", "", [&](std::string_view id, const auto&) { return purge(std::string(id)); }));
  return db.catalog().Scan(kRemovedSessions, "", "",
                           [&](std::string_view, const auto& link) { return purge(link.id()); });
}

}  // namespace

StatusOr<Lease> StartPurging(Database& db, SessionRegistry& sessions, Purger& purger,
                             const ShutdownFlag& shutdown, Duration keep_removed) {
  RETURN_IF_ERROR(FinishErasures(db, purger, shutdown, /*at_start=*/true));
  const bool expires = keep_removed > Duration::zero();
  const Duration interval = ExpiryInterval(keep_removed);
  const auto sweep = [&db, &sessions, &purger, &shutdown, keep_removed, interval,
                      next_expiry = expires ? Clock::now()
                                            : kNoDeadline](const std::stop_token& stop) mutable {
    Status status = FinishErasures(db, purger, shutdown, /*at_start=*/false);
    if (Clock::now() >= next_expiry) {
      status.Update(PurgeExpired(db, sessions, purger, shutdown, keep_removed, stop));
      next_expiry = After(interval);
    }
    if (!status.ok()) Log(LogLevel::kError, "cannot purge sessions: ", status.message());
  };
  return Repeat("purge", expires ? std::min(interval, kSweepInterval) : kSweepInterval, sweep);
}

}  // namespace snapvm::server
