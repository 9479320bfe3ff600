#include "server/upkeep/removed.h"

#include <algorithm>
#include <stop_token>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/repeat.h"
#include "server/records/session_index.h"
#include "server/session/purge.h"

namespace snapvm::server {
namespace {

// Between tries at what a purge had to leave behind.
constexpr Duration kSweepInterval = std::chrono::seconds(10);

// Between looks for sessions whose time is up, each of which reads all removed sessions.
Duration ExpiryInterval(Duration keep_removed) {
  return std::clamp<Duration>(keep_removed / 16, std::chrono::seconds(1), std::chrono::hours(1));
}

// `at_start`, no throw-away copy is open, so those on record were left by a daemon that died.
Status FinishErasures(Sessions& sessions, bool at_start) {
  Context& context = sessions.context();
  const auto finish = [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto record, context.catalog.Find(snapshot::kSessions, link.id()));
    Status status;
    if (!record && !at_start) status = FinishErasure(context, link.id());
    if (record && at_start && record->info().throw_away()) status = EraseCopy(sessions, link.id());
    if (!status.ok() && ReasonOf(status) != v1::SNAPSHOT_IN_USE && !context.stopping) {
      Log(LogLevel::kError, "session ", link.id(), ": cannot erase it: ", status.message());
    }
    return !context.stopping;
  };
  return context.catalog.Scan(kErasures, "", "", finish);
}

StatusOr<bool> HasKeptSnapshot(Context& context, const std::string& id) {
  bool kept = false;
  const auto look = [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto record, context.catalog.Find(snapshot::kSnapshots, link.id()));
    kept = record && record->info().kept();
    return !kept;
  };
  RETURN_IF_ERROR(
      context.catalog.Scan(snapshot::kSessionSnapshots, snapshot::Key(id, ""), "", look));
  return kept;
}

Status PurgeIfExpired(Sessions& sessions, const std::string& id, Duration keep_removed) {
  ASSIGN_OR_RETURN(const v1::Session session, sessions.Describe(id));
  ASSIGN_OR_RETURN(auto since, sessions.context().catalog.Find(kGivenUp, id));
  if (session.state() == v1::Session::REMOVED) since = session.remove_time();
  // Since the scan began, it may have been purged and imported again.
  if (!since || Between(*since, TimestampNow()) < keep_removed) return OkStatus();
  // Someone asked for that snapshot, and its session says who may use it and under what policy.
  ASSIGN_OR_RETURN(const bool kept, HasKeptSnapshot(sessions.context(), id));
  if (kept) return OkStatus();
  return PurgeSession(sessions, id,
                      Cat("it was removed more than ", FormatDuration(keep_removed), " ago"),
                      Request());
}

Status PurgeExpired(Sessions& sessions, Duration keep_removed, const std::stop_token& stop) {
  Context& context = sessions.context();
  const auto purge = [&](const std::string& id) {
    const Status status = PurgeIfExpired(sessions, id, keep_removed);
    if (!status.ok() && ReasonOf(status) != v1::SESSION_NOT_FOUND &&
        ReasonOf(status) != v1::SESSION_HELD) {
      Log(LogLevel::kError, "session ", id, ": cannot purge it: ", status.message());
    }
    return !stop.stop_requested() && !context.stopping;
  };
  RETURN_IF_ERROR(context.catalog.Scan(
      kGivenUp, "", "", [&](std::string_view id, const auto&) { return purge(std::string(id)); }));
  return context.catalog.Scan(kRemovedSessions, "", "",
                              [&](std::string_view, const auto& link) { return purge(link.id()); });
}

}  // namespace

StatusOr<Lease> StartPurging(Sessions& sessions, Duration keep_removed) {
  RETURN_IF_ERROR(FinishErasures(sessions, /*at_start=*/true));
  const bool expires = keep_removed > Duration::zero();
  const Duration interval = ExpiryInterval(keep_removed);
  const auto sweep = [&sessions, keep_removed, interval,
                      next_expiry = expires ? Clock::now()
                                            : kNoDeadline](const std::stop_token& stop) mutable {
    Status status = FinishErasures(sessions, /*at_start=*/false);
    if (Clock::now() >= next_expiry) {
      status.Update(PurgeExpired(sessions, keep_removed, stop));
      next_expiry = After(interval);
    }
    if (!status.ok()) Log(LogLevel::kError, "cannot purge sessions: ", status.message());
  };
  return Repeat("purge", expires ? std::min(interval, kSweepInterval) : kSweepInterval, sweep);
}

}  // namespace snapvm::server
