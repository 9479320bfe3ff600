#include "server/session/lifetimes.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/parallel.h"
#include "proto/times.h"
#include "server/core/repeat.h"
#include "server/core/validation.h"
#include "server/records/session_index.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::milliseconds kLifetimeTick(250);
constexpr std::chrono::seconds kLifetimeRetryDelay(10);

// After this host has crashed, a remote client learns of it only at its next ping.
constexpr std::chrono::minutes kRemoteReturnTime(2);

// Each waits for a last snapshot, which a guest that does not answer can put off.
constexpr size_t kRemovalsAtOnce = 16;

// An admin's pause holds against all that its owner has arranged.
bool MayEndByItself(const v1::Session& session) {
  return session.state() != v1::Session::REMOVED && !IsForeign(session) &&
         session.paused_by().empty();
}

// The keys and ids of links.
using Rows = std::vector<std::pair<std::string, std::string>>;

// Runs `act` on each row side by side, and returns the first failure.
Status ForEachRow(const Rows& rows, const std::stop_token& stop,
                  const std::function<Status(const std::string&, const std::string&)>& act) {
  std::vector<Status> results(rows.size());
  ParallelFor(rows.size(), kRemovalsAtOnce, [&](size_t i) {
    results[i] = stop.stop_requested() ? ShuttingDown() : act(rows[i].first, rows[i].second);
  });
  Status first;
  for (const Status& result : results) first.Update(result);
  return first;
}

}  // namespace

StatusOr<Lease> Lifetimes::Hold(const Caller& caller, const std::string& lease_id) {
  if (lease_id.empty()) return Lease();
  RETURN_IF_ERROR(CheckName("lease", lease_id));
  const MutexLock lock(mutex_);
  ClientLease& lease = leases_[snapshot::Key(caller.name(), lease_id)];
  ++lease.holders;
  return Lease([this, &lease] {
    const MutexLock done(mutex_);
    --lease.holders;
    lease.end = After(grace_);
  });
}

void Lifetimes::Assign(SessionChange& change, const Caller& caller, const std::string& lease_id) {
  if (lease_id.empty()) return change.transaction().Erase(kLeases, change.info().id());
  change.transaction().Put(kLeases, change.info().id(),
                           snapshot::LinkTo(snapshot::Key(caller.name(), lease_id)));
}

StatusOr<Lease> Lifetimes::Start(bool has_remote_clients) {
  const Deadline first =
      After(has_remote_clients ? std::max<Duration>(grace_, kRemoteReturnTime) : grace_);
  RETURN_IF_ERROR(
      db_.catalog().Scan(kLeases, "", "", [&](std::string_view, const records::Link& link) {
        const MutexLock lock(mutex_);
        leases_[link.id()].end = first;
        return true;
      }));
  end_of_grace_ = After(grace_);
  return Repeat("lifetimes", kLifetimeTick,
                [this, next_leases = end_of_grace_](const std::stop_token& stop) mutable {
                  if (shutdown_.is_set()) return;
                  Status status = Clock::now() >= next_leases ? EndLeases(stop) : OkStatus();
                  if (!status.ok()) next_leases = After(kLifetimeRetryDelay);
                  status.Update(EndLifetimes(stop));
                  if (status.ok() || shutdown_.is_set()) return;
                  Log(LogLevel::kError,
                      "cannot end a session whose time is up: ", status.message());
                });
}

bool Lifetimes::HasEnded(const std::string& key) const {
  const MutexLock lock(mutex_);
  const auto lease = leases_.find(key);
  return lease != leases_.end() && lease->second.holders == 0 && Clock::now() >= lease->second.end;
}

Status Lifetimes::EndLeases(const std::stop_token& stop) {
  std::set<std::string> ended;
  const Deadline now = Clock::now();
  const auto is_over = [now](const ClientLease& lease) {
    return lease.holders == 0 && lease.end <= now;
  };
  MutexLock lock(mutex_);
  for (const auto& [key, lease] : leases_) {
    if (is_over(lease)) ended.insert(key);
  }
  lock.unlock();
  if (ended.empty()) return OkStatus();

  Rows rows;
  RETURN_IF_ERROR(
      db_.catalog().Scan(kLeases, "", "", [&](std::string_view id, const records::Link& link) {
        if (ended.contains(link.id())) rows.emplace_back(id, link.id());
        return true;
      }));
  RETURN_IF_ERROR(
      ForEachRow(rows, stop, [&](const std::string& id, const std::string& key) -> Status {
        bool spared = false;
        RETURN_IF_ERROR(End(id, Cause::kLease, [&](const v1::Session& info) -> StatusOr<bool> {
          ASSIGN_OR_RETURN(const auto row, db_.catalog().Find(kLeases, id));
          if (!row || row->id() != key || !HasEnded(key)) return false;
          spared = !MayEndByItself(info);
          return !spared;
        }));
        if (!spared) return OkStatus();
        snapshot::Transaction transaction;
        transaction.Erase(kLeases, id);
        return db_.catalog().Commit(transaction);
      }));
  lock.lock();
  std::erase_if(leases_, [&](const auto& entry) { return is_over(entry.second); });
  return OkStatus();
}

Status Lifetimes::EndLifetimes(const std::stop_token& stop) {
  std::erase_if(put_off_, [](const auto& row) { return row.second <= Clock::now(); });
  // The empty key stands for all of them.
  if (put_off_.contains("")) return OkStatus();
  const auto put_off_if_failed = [this](const Status& status) {
    if (!status.ok()) put_off_[""] = After(kLifetimeRetryDelay);
    return status;
  };
  // A row has whole seconds, so those of this second may not be due yet.
  const std::string next_second = snapshot::KeyPart(TimestampNow().seconds() + 1);
  Rows rows;
  RETURN_IF_ERROR(put_off_if_failed(
      db_.catalog().Scan(kLifetimes, "", "", [&](std::string_view key, const records::Link& link) {
        if (key >= next_second) return false;
        if (!put_off_.contains(std::string(key))) rows.emplace_back(key, link.id());
        return true;
      })));

  Mutex mutex;  // Guards `put_off_` and `transaction`.
  snapshot::Transaction transaction;
  Status first = ForEachRow(rows, stop, [&](const std::string& key, const std::string& id) {
    std::optional<Deadline> later;
    Status status = End(id, Cause::kTtl, [&](const v1::Session& info) {
      if (!MayEndByItself(info) || !info.has_expire_time() ||
          !key.starts_with(snapshot::KeyPart(info.expire_time().seconds()))) {
        return false;
      }
      const Duration left = Between(TimestampNow(), info.expire_time());
      const bool from_before =
          Between(start_time_, info.expire_time()) < FromProto(info.settings().ttl());
      if (left > Duration::zero()) {
        later = After(left);
      } else if (from_before && Clock::now() < end_of_grace_) {
        later = end_of_grace_;
      }
      return !later;
    });
    if (!status.ok()) later = After(kLifetimeRetryDelay);
    const MutexLock lock(mutex);
    if (later) {
      put_off_[key] = *later;
    } else {
      transaction.Erase(kLifetimes, key);
    }
    return status;
  });
  if (!transaction.batch().empty())
    first.Update(put_off_if_failed(db_.catalog().Commit(transaction)));
  return first;
}

Status Lifetimes::End(const std::string& id, Cause cause,
                      const std::function<StatusOr<bool>(const v1::Session&)>& is_due) {
  RETURN_IF_ERROR(shutdown_.Check());
  ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, sessions_.Lookup(Caller(), id));
  if (session == nullptr) return OkStatus();
  const auto pauses = [cause](const v1::Session& info) {
    return cause == Cause::kTtl && info.settings().pause_at_ttl() && !info.throw_away();
  };
  const bool pause = pauses(session->Describe());
  // It may be renewed, kept or paused while its last snapshot is taken.
  bool due = true;
  bool other_end = false;
  const auto check = [&](const v1::Session& info) -> Status {
    other_end = other_end || pauses(info) != pause;
    if (other_end) return absl::AbortedError("it is to end in another way");
    if (due) {
      ASSIGN_OR_RETURN(due, is_due(info));
    }
    return due ? OkStatus() : absl::AbortedError("it is no longer due");
  };
  Status status = check(session->Describe());
  if (status.ok()) {
    const char* why = cause == Cause::kTtl ? "its lifetime ended" : "its client's lease ended";
    status = pause ? session->lifecycle().PauseAtTtl(check)
                   : session->removal().Remove(Request(), {why, check});
  }
  if (other_end) return End(id, cause, is_due);
  if (!due || ReasonOf(status) == v1::SESSION_NOT_FOUND) return OkStatus();
  return Annotate(status, session->name());
}

}  // namespace snapvm::server
