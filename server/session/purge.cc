#include "server/session/purge.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/log.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/chain.h"
#include "server/records/holds.h"
#include "server/records/session_change.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"
#include "server/records/snapshots.h"
#include "server/records/tables.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

using snapshot::Key;

// How long to wait for the calls that have locked a snapshot.
constexpr std::chrono::seconds kSnapshotLockWait(5);
constexpr size_t kKeysPerCommit = 10'000;
constexpr size_t kSnapshotsPerCommit = 256;

Status CheckUnused(Database& db, const std::string& id) {
  RETURN_IF_ERROR(db.catalog().Scan(
      snapshot::kSessions, "", "",
      [&](std::string_view, const records::Session& record) -> StatusOr<bool> {
        const v1::Session& session = record.info();
        if (session.state() == v1::Session::REMOVED || session.head_snapshot() != id) return true;
        return Error(v1::SNAPSHOT_IN_USE, Cat("snapshot ", id, " is the latest of session ",
                                              Quoted(session.name()), ", which resumes from it"));
      }));
  return db.catalog().Scan(
      snapshot::kImages, "", "",
      [&](std::string_view name, const records::Image& image) -> StatusOr<bool> {
        if (image.info().snapshot() != id) return true;
        return Error(v1::SNAPSHOT_IN_USE,
                     Cat("snapshot ", id, " is the image ", Quoted(name), "; remove that first"));
      });
}

Status CheckNotForeign(Database& db, const std::string& session_id, const std::string& id) {
  ASSIGN_OR_RETURN(const auto record, db.catalog().Find(snapshot::kSessions, session_id));
  if (!record || !IsForeign(record->info())) return OkStatus();
  if (record->info().released()) {
    return Error(v1::SNAPSHOT_IN_USE,
                 Cat("snapshot ", id, " is a part of the released session ",
                     Quoted(record->info().name()), ", which only its owner may change"));
  }
  return Error(v1::SNAPSHOT_IN_USE,
               Cat("snapshot ", id, " is a part of the imported session ",
                   Quoted(record->info().name()), ", which stays as it is until it is purged"));
}

// The commit ends the session's reference to the snapshot, and so may use the volume's reserve.
Status RecordRemoval(SessionRegistry& sessions, const std::string& session_id,
                     const std::string& id, const Request& request) {
  ASSIGN_OR_RETURN(const auto session, sessions.Lookup(Caller(), session_id));
  if (session == nullptr) return OkStatus();
  return session->record().Commit(
      [&](SessionChange& change) {
        change.transaction().Erase(kReferrers, Key(id, session_id));
        change.transaction().Erase(kReferences, Key(session_id, id));
        v1::Event event;
        event.set_snapshot(id);
        event.set_caller(request.caller().name());
        change.AddEvent(v1::Event::SNAPSHOT_REMOVED, "", std::move(event));
        return OkStatus();
      },
      {.allow_removed = true});
}

// A snapshot that is locked exclusively, with the locked records of the sessions that name it.
struct RemovalLocks {
  Lease lock;
  v1::Snapshot info;
  std::vector<std::string> naming;
  std::vector<Lease> records;
};

// A record's holder may be waiting for the snapshot, so records are waited for with no lock held.
StatusOr<RemovalLocks> LockForRemoval(Database& db, const std::string& id) {
  for (const Deadline deadline = After(kMaxWait);;) {
    RemovalLocks removal;
    ASSIGN_OR_RETURN(removal.lock, LockSnapshotExclusive(db, id, After(kSnapshotLockWait)));
    ASSIGN_OR_RETURN(const auto record, db.catalog().Find(snapshot::kSnapshots, id));
    if (!record) return Error(v1::SNAPSHOT_NOT_FOUND, Cat("snapshot ", id, " has been removed"));
    removal.info = record->info();
    ASSIGN_OR_RETURN(removal.naming, LinkedIds(db.catalog(), kReferrers, id));
    const std::string& source = removal.info.session_id();
    if (!source.empty() && std::ranges::count(removal.naming, source) == 0) {
      removal.naming.push_back(source);
    }
    for (const std::string& each : removal.naming) {
      StatusOr<Lease> lock = LockRecord(db, each, Clock::now());
      if (!lock.ok()) break;
      removal.records.push_back(*std::move(lock));
    }
    if (removal.records.size() == removal.naming.size()) return removal;
    const std::string busy = removal.naming[removal.records.size()];
    removal = {};
    RETURN_IF_ERROR(LockRecord(db, busy, deadline).status());
  }
}

// Ends a purged session's reference to a snapshot, which is locked, and erases it if that was the
// last. So one that outlives its own session goes with the last session that refers to it.
Status Unreference(Database& db, snapshot::Transaction& transaction, const std::string& session_id,
                   const std::string& id, bool of_an_image) {
  transaction.Erase(kReferrers, Key(id, session_id));
  transaction.Erase(kReferences, Key(session_id, id));
  ASSIGN_OR_RETURN(auto record, db.catalog().Find(snapshot::kSnapshots, id));
  if (!record) return OkStatus();
  v1::Snapshot& info = *record->mutable_info();
  ASSIGN_OR_RETURN(const auto source, db.catalog().Find(snapshot::kSessions, info.session_id()));
  if (source) return OkStatus();

  ASSIGN_OR_RETURN(std::vector<std::string> referrers, LinkedIds(db.catalog(), kReferrers, id, 2));
  std::erase(referrers, session_id);
  const bool needed = of_an_image || !referrers.empty();
  if (info.session_id() != session_id && (needed || info.kept())) return OkStatus();
  snapshot::EraseSnapshot(transaction, info);
  if (!needed) return OkStatus();
  info.clear_kept();
  info.clear_names();
  snapshot::PutSnapshot(transaction, *record);
  return OkStatus();
}

// Unreferences each snapshot that `index` lists for the session. Those that are in use are passed
// over, and reported at the end.
Status UnreferenceAll(Database& db, const ShutdownFlag& shutdown, LinkTable index,
                      const std::string& session_id, Deadline deadline) {
  ASSIGN_OR_RETURN(const std::vector<std::string> ids, LinkedIds(db.catalog(), index, session_id));
  Status in_use;
  for (auto id = ids.begin(); id != ids.end();) {
    RETURN_IF_ERROR(shutdown.Check());
    std::vector<std::pair<std::string, Lease>> locked;
    for (; id != ids.end() && locked.size() < kSnapshotsPerCommit; ++id) {
      StatusOr<Lease> lock = LockSnapshotExclusive(db, *id, deadline);
      in_use.Update(lock.status());
      if (lock.ok()) locked.emplace_back(*id, *std::move(lock));
    }
    // Read only now, when no image can be made of them any more.
    ASSIGN_OR_RETURN(const std::set<std::string> of_images, SnapshotsOfImages(db.catalog()));
    snapshot::Transaction transaction;
    for (const auto& [each, lock] : locked) {
      RETURN_IF_ERROR(Unreference(db, transaction, session_id, each, of_images.contains(each)));
    }
    if (!transaction.batch().empty()) RETURN_IF_ERROR(db.catalog().Commit(transaction));
  }
  return in_use;
}

// Adds the session's records in `table` to `transaction`, which is committed whenever it is full.
template <typename Record>
Status EraseAll(Database& db, snapshot::Transaction& transaction, snapshot::Table<Record> table,
                const std::string& id) {
  return db.catalog().Scan(table, Key(id, ""), "",
                           [&](std::string_view rest, const Record&) -> StatusOr<bool> {
                             transaction.Erase(table, Key(id, rest));
                             if (transaction.batch().size() < kKeysPerCommit) return true;
                             RETURN_IF_ERROR(db.catalog().Commit(transaction));
                             transaction = {};
                             return true;
                           });
}

// For the commit after which the session is gone.
Status BeginErasure(Database& db, snapshot::Transaction& transaction, const std::string& id) {
  transaction.Erase(snapshot::kSessions, id);
  transaction.Put(kErasures, id, snapshot::LinkTo(id));
  transaction.Erase(kUnpushed, id);
  ErasePolicy(transaction, id);
  return EraseChain(db, transaction, id);
}

}  // namespace

Status Purger::DeleteSnapshot(const std::string& id, const Request& request) {
  ASSIGN_OR_RETURN(const RemovalLocks removal, LockForRemoval(db_, id));
  const v1::Snapshot& info = removal.info;
  const std::vector<std::string>& naming = removal.naming;
  for (const std::string& each : naming) {
    RETURN_IF_ERROR(CheckNotForeign(db_, each, id));
    RETURN_IF_ERROR(CheckNotHeld(db_.catalog(), each));
  }
  RETURN_IF_ERROR(CheckUnused(db_, id));

  // The records come first: a crash may leave a snapshot that they call removed, but never one
  // that is missing with no word of it.
  for (const std::string& each : naming)
    RETURN_IF_ERROR(RecordRemoval(sessions_, each, id, request));
  snapshot::Transaction transaction;
  snapshot::EraseSnapshot(transaction, info);
  transaction.Put(kScrubs, id, snapshot::LinkTo(id));
  request.Record(transaction);
  v1::Event event;
  event.set_kind(v1::Event::SNAPSHOT_REMOVED);
  event.set_snapshot(id);
  event.set_caller(request.caller().name());
  event.set_detail(Printable(info.session_id().empty()
                                 ? Cat("of image ", info.image())
                                 : Cat("of ", info.session_name(), "@", info.step(), " (session ",
                                       info.session_id(), ")")));
  RETURN_IF_ERROR(db_.daemon_log().Commit(std::move(transaction), std::move(event)));
  ASSIGN_OR_RETURN(const auto source, db_.catalog().Find(snapshot::kSessions, info.session_id()));
  if (source) stored_bytes_.Recount(source->info().owner());
  return OkStatus();
}

Status Purger::PurgeSession(const std::string& id, const std::string& reason,
                            const Request& request) {
  ASSIGN_OR_RETURN(Lease record_lock, LockRecord(db_, id));
  ASSIGN_OR_RETURN(const v1::Session info, sessions_.Describe(id));
  RETURN_IF_ERROR(CheckNotThrowAway(info));
  if (info.state() != v1::Session::REMOVED && info.state() != v1::Session::IMPORTED) {
    return absl::FailedPreconditionError(
        Cat("session ", Quoted(info.name()), " has not been removed; run 'snapctl rm ", info.name(),
            "' first, or give an earlier one's id from 'snapctl ls --removed'"));
  }
  RETURN_IF_ERROR(CheckNotHeld(db_.catalog(), id));
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(UnindexArchived(db_.catalog(), transaction, info));
  RETURN_IF_ERROR(BeginErasure(db_, transaction, id));
  // Not for a purge by age, which on a busy host would have every collection rewrite the store.
  if (!request.caller().name().empty()) transaction.Put(kScrubs, id, snapshot::LinkTo(id));
  request.Record(transaction);
  v1::Event event;
  event.set_kind(v1::Event::SESSION_PURGED);
  event.set_caller(request.caller().name());
  event.set_detail(Printable(Cat(info.name(), " (session ", id, ", owner ", info.owner(), ", head ",
                                 info.record_head(), ")", reason.empty() ? "" : ": ", reason)));
  RETURN_IF_ERROR(db_.daemon_log().Commit(std::move(transaction), std::move(event)));
  sessions_.Forget(id);
  record_lock.Release();
  stored_bytes_.Recount(info.owner());
  Log(LogLevel::kInfo, "session ", info.name(), ": purged");
  if (const Status rest = Finish(id, After(kSnapshotLockWait)); !rest.ok()) {
    Log(LogLevel::kInfo, "session ", info.name(), ": the rest is erased later: ", rest.message());
  }
  return OkStatus();
}

Status Purger::EraseCopy(const std::string& id) {
  snapshot::Transaction transaction;
  // A purged session's request ids stay until they expire, so that a late retry cannot act on its
  // namesake. A copy has no namesake.
  RETURN_IF_ERROR(db_.catalog().Scan(
      snapshot::kSteps, Key(id, ""), "", [&](std::string_view, const v1::Step& step) {
        if (!step.request_id().empty()) {
          transaction.Erase(snapshot::kRequests, Key(step.caller(), step.request_id()));
        }
        return true;
      }));
  RETURN_IF_ERROR(BeginErasure(db_, transaction, id));
  RETURN_IF_ERROR(db_.catalog().Commit(transaction));
  sessions_.Forget(id);
  return FinishErasure(id);
}

Status Purger::FinishErasure(const std::string& id) { return Finish(id, Clock::now()); }

Status Purger::Finish(const std::string& id, Deadline locks_until) {
  // Once one caller has finished, the same session may be imported again, and is not ours to erase.
  const std::optional<Lease> lock =
      db_.locks().LockExclusive({LockKind::kErasure, id}, After(kMaxWait));
  if (!lock) return Error(v1::SESSION_BUSY, Cat("session ", id, " is still being erased"));
  ASSIGN_OR_RETURN(const auto unfinished, db_.catalog().Find(kErasures, id));
  if (!unfinished) return OkStatus();

  snapshot::Transaction transaction;
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kEvents, id));
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kSteps, id));
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kCommands, id));
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kStepCommands, id));
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kStepInputs, id));
  RETURN_IF_ERROR(EraseAll(db_, transaction, snapshot::kExchanges, id));
  Status snapshots = UnreferenceAll(db_, shutdown_, snapshot::kSessionSnapshots, id, locks_until);
  snapshots.Update(UnreferenceAll(db_, shutdown_, kReferences, id, locks_until));
  if (snapshots.ok()) transaction.Erase(kErasures, id);
  if (!transaction.batch().empty()) RETURN_IF_ERROR(db_.catalog().Commit(transaction));
  return snapshots;
}

}  // namespace snapvm::server
