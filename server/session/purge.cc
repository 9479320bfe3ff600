#include "server/session/purge.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/log.h"
#include "server/records/daemon_log.h"
#include "server/records/holds.h"
#include "server/records/session_index.h"
#include "server/session/policy.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

using snapshot::Key;

// How long to wait for the calls that have pinned a snapshot.
constexpr std::chrono::seconds kPinWait(5);
constexpr size_t kKeysPerCommit = 10'000;
constexpr size_t kSnapshotsPerCommit = 256;

Status CheckUnused(Context& context, const std::string& id) {
  RETURN_IF_ERROR(context.catalog.Scan(
      snapshot::kSessions, "", "",
      [&](std::string_view, const records::Session& record) -> StatusOr<bool> {
        const v1::Session& session = record.info();
        if (session.state() == v1::Session::REMOVED || session.head_snapshot() != id) return true;
        return Error(v1::SNAPSHOT_IN_USE, Cat("snapshot ", id, " is the latest of session ",
                                              Quoted(session.name()), ", which resumes from it"));
      }));
  return context.catalog.Scan(
      snapshot::kImages, "", "",
      [&](std::string_view name, const records::Image& image) -> StatusOr<bool> {
        if (image.info().snapshot() != id) return true;
        return Error(v1::SNAPSHOT_IN_USE,
                     Cat("snapshot ", id, " is the image ", Quoted(name), "; remove that first"));
      });
}

Status CheckNotAnothers(Context& context, const std::string& session_id, const std::string& id) {
  ASSIGN_OR_RETURN(const auto record, context.catalog.Find(snapshot::kSessions, session_id));
  if (!record || !IsAnothers(record->info())) return OkStatus();
  if (record->info().released()) {
    return Error(v1::SNAPSHOT_IN_USE,
                 Cat("snapshot ", id, " is a part of the released session ",
                     Quoted(record->info().name()), ", which only its owner may change"));
  }
  return Error(v1::SNAPSHOT_IN_USE,
               Cat("snapshot ", id, " is a part of the imported session ",
                   Quoted(record->info().name()), ", which stays as it is until it is purged"));
}

// The commit ends the session's claim on the snapshot, and so may use the volume's reserve.
Status RecordRemoval(Sessions& sessions, const std::string& session_id, const std::string& id,
                     const Request& request) {
  ASSIGN_OR_RETURN(const auto session, sessions.Lookup(Caller(), session_id));
  if (session == nullptr) return OkStatus();
  return session->RecordLoss([&](SessionChange& change) {
    change.transaction().Erase(kBorrowers, Key(id, session_id));
    change.transaction().Erase(kBorrowed, Key(session_id, id));
    v1::Event event;
    event.set_snapshot(id);
    event.set_caller(request.caller().name());
    change.AddEvent(v1::Event::SNAPSHOT_REMOVED, "", std::move(event));
    return OkStatus();
  });
}

// A snapshot that is seized, with the claimed records of the sessions that name it.
struct Removal {
  Lease sole;
  v1::Snapshot info;
  std::vector<std::string> naming;
  std::vector<Lease> records;
};

// Whoever has one of the records may be waiting for the snapshot, so they are waited for
// empty-handed.
StatusOr<Removal> LockForRemoval(Context& context, const std::string& id) {
  for (const Deadline deadline = After(kMaxWait);;) {
    Removal removal;
    ASSIGN_OR_RETURN(removal.sole, SeizeSnapshot(context, id, After(kPinWait)));
    ASSIGN_OR_RETURN(const auto record, context.catalog.Find(snapshot::kSnapshots, id));
    if (!record) return Error(v1::SNAPSHOT_NOT_FOUND, Cat("snapshot ", id, " has been removed"));
    removal.info = record->info();
    ASSIGN_OR_RETURN(removal.naming, LinkedIds(context.catalog, kBorrowers, id));
    const std::string& source = removal.info.session_id();
    if (!source.empty() && std::ranges::count(removal.naming, source) == 0) {
      removal.naming.push_back(source);
    }
    for (const std::string& each : removal.naming) {
      StatusOr<Lease> claim = ClaimRecord(context, each, Clock::now());
      if (!claim.ok()) break;
      removal.records.push_back(*std::move(claim));
    }
    if (removal.records.size() == removal.naming.size()) return removal;
    const std::string busy = removal.naming[removal.records.size()];
    removal = {};
    RETURN_IF_ERROR(ClaimRecord(context, busy, deadline).status());
  }
}

// Ends a purged session's hold on a snapshot, which has been seized, and erases it if that was the
// last. So one that outlives its own session goes with the last session that borrows it.
Status LetGo(Context& context, snapshot::Transaction& transaction, const std::string& session_id,
             const std::string& id, bool of_an_image) {
  transaction.Erase(kBorrowers, Key(id, session_id));
  transaction.Erase(kBorrowed, Key(session_id, id));
  ASSIGN_OR_RETURN(auto record, context.catalog.Find(snapshot::kSnapshots, id));
  if (!record) return OkStatus();
  v1::Snapshot& info = *record->mutable_info();
  ASSIGN_OR_RETURN(const auto source, context.catalog.Find(snapshot::kSessions, info.session_id()));
  if (source) return OkStatus();

  ASSIGN_OR_RETURN(std::vector<std::string> borrowers,
                   LinkedIds(context.catalog, kBorrowers, id, 2));
  std::erase(borrowers, session_id);
  const bool needed = of_an_image || !borrowers.empty();
  if (info.session_id() != session_id && (needed || info.kept())) return OkStatus();
  snapshot::EraseSnapshot(transaction, info);
  if (!needed) return OkStatus();
  info.clear_kept();
  info.clear_names();
  snapshot::PutSnapshot(transaction, *record);
  return OkStatus();
}

// Lets go of each snapshot that `index` lists for the session. Those that are pinned are passed
// over, and reported at the end.
Status LetGoOfAll(Context& context, LinkTable index, const std::string& session_id,
                  Deadline deadline) {
  ASSIGN_OR_RETURN(const std::vector<std::string> ids,
                   LinkedIds(context.catalog, index, session_id));
  Status pinned;
  for (auto id = ids.begin(); id != ids.end();) {
    if (context.stopping) return ShuttingDown();
    std::vector<std::pair<std::string, Lease>> seized;
    for (; id != ids.end() && seized.size() < kSnapshotsPerCommit; ++id) {
      StatusOr<Lease> sole = SeizeSnapshot(context, *id, deadline);
      pinned.Update(sole.status());
      if (sole.ok()) seized.emplace_back(*id, *std::move(sole));
    }
    // Read only now, when no image can be made of them any more.
    ASSIGN_OR_RETURN(const std::set<std::string> of_images, SnapshotsOfImages(context.catalog));
    snapshot::Transaction transaction;
    for (const auto& [each, sole] : seized) {
      RETURN_IF_ERROR(LetGo(context, transaction, session_id, each, of_images.contains(each)));
    }
    if (!transaction.batch().empty()) RETURN_IF_ERROR(context.catalog.Commit(transaction));
  }
  return pinned;
}

// Adds the session's records in `table` to `transaction`, which is committed whenever it is full.
template <typename Record>
Status EraseAll(Context& context, snapshot::Transaction& transaction, snapshot::Table<Record> table,
                const std::string& id) {
  return context.catalog.Scan(table, Key(id, ""), "",
                              [&](std::string_view rest, const Record&) -> StatusOr<bool> {
                                transaction.Erase(table, Key(id, rest));
                                if (transaction.batch().size() < kKeysPerCommit) return true;
                                RETURN_IF_ERROR(context.catalog.Commit(transaction));
                                transaction = {};
                                return true;
                              });
}

// For the commit after which the session is gone.
Status BeginErasure(Context& context, snapshot::Transaction& transaction, const std::string& id) {
  transaction.Erase(snapshot::kSessions, id);
  transaction.Put(kErasures, id, snapshot::LinkTo(id));
  transaction.Erase(kUnpushed, id);
  ErasePolicy(transaction, id);
  return EraseChain(context, transaction, id);
}

Status Finish(Context& context, const std::string& id, Deadline pins_until) {
  // Once one caller has finished, the same session may be imported again, and is not ours to erase.
  const std::optional<Lease> sole = context.claims.Exclusive(Cat("erasure/", id), After(kMaxWait));
  if (!sole) return Error(v1::SESSION_BUSY, Cat("session ", id, " is still being erased"));
  ASSIGN_OR_RETURN(const auto unfinished, context.catalog.Find(kErasures, id));
  if (!unfinished) return OkStatus();

  snapshot::Transaction transaction;
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kEvents, id));
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kSteps, id));
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kCommands, id));
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kStepCommands, id));
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kStepInputs, id));
  RETURN_IF_ERROR(EraseAll(context, transaction, snapshot::kExchanges, id));
  Status snapshots = LetGoOfAll(context, snapshot::kSessionSnapshots, id, pins_until);
  snapshots.Update(LetGoOfAll(context, kBorrowed, id, pins_until));
  if (snapshots.ok()) transaction.Erase(kErasures, id);
  if (!transaction.batch().empty()) RETURN_IF_ERROR(context.catalog.Commit(transaction));
  return snapshots;
}

}  // namespace

Status DeleteSnapshot(Sessions& sessions, const std::string& id, const Request& request) {
  Context& context = sessions.context();
  ASSIGN_OR_RETURN(const Removal removal, LockForRemoval(context, id));
  const v1::Snapshot& info = removal.info;
  const std::vector<std::string>& naming = removal.naming;
  for (const std::string& each : naming) {
    RETURN_IF_ERROR(CheckNotAnothers(context, each, id));
    RETURN_IF_ERROR(CheckNotHeld(context.catalog, each));
  }
  RETURN_IF_ERROR(CheckUnused(context, id));

  // The records come first: a crash may leave a snapshot that they call removed, but never one
  // that is missing with no word of it.
  for (const std::string& each : naming)
    RETURN_IF_ERROR(RecordRemoval(sessions, each, id, request));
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
  RETURN_IF_ERROR(CommitWithDaemonEvent(context, std::move(transaction), std::move(event)));
  ASSIGN_OR_RETURN(const auto source, context.catalog.Find(snapshot::kSessions, info.session_id()));
  if (source) context.stored_bytes.Recount(source->info().owner());
  return OkStatus();
}

Status PurgeSession(Sessions& sessions, const std::string& id, const std::string& reason,
                    const Request& request) {
  Context& context = sessions.context();
  ASSIGN_OR_RETURN(Lease held, ClaimRecord(context, id));
  ASSIGN_OR_RETURN(const v1::Session info, sessions.Describe(id));
  RETURN_IF_ERROR(CheckNotThrowAway(info));
  if (info.state() != v1::Session::REMOVED && info.state() != v1::Session::IMPORTED) {
    return absl::FailedPreconditionError(
        Cat("session ", Quoted(info.name()), " has not been removed; run 'snapctl rm ", info.name(),
            "' first, or give an earlier one's id from 'snapctl ls --removed'"));
  }
  RETURN_IF_ERROR(CheckNotHeld(context.catalog, id));
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(Unfile(context.catalog, transaction, info));
  RETURN_IF_ERROR(BeginErasure(context, transaction, id));
  // Not for a purge by age, which on a busy host would have every collection rewrite the store.
  if (!request.caller().name().empty()) transaction.Put(kScrubs, id, snapshot::LinkTo(id));
  request.Record(transaction);
  v1::Event event;
  event.set_kind(v1::Event::SESSION_PURGED);
  event.set_caller(request.caller().name());
  event.set_detail(Printable(Cat(info.name(), " (session ", id, ", owner ", info.owner(), ", head ",
                                 info.record_head(), ")", reason.empty() ? "" : ": ", reason)));
  RETURN_IF_ERROR(CommitWithDaemonEvent(context, std::move(transaction), std::move(event)));
  sessions.Forget(id);
  held.Release();
  context.stored_bytes.Recount(info.owner());
  Log(LogLevel::kInfo, "session ", info.name(), ": purged");
  if (const Status rest = Finish(context, id, After(kPinWait)); !rest.ok()) {
    Log(LogLevel::kInfo, "session ", info.name(), ": the rest is erased later: ", rest.message());
  }
  return OkStatus();
}

Status EraseCopy(Sessions& sessions, const std::string& id) {
  Context& context = sessions.context();
  snapshot::Transaction transaction;
  // A purged session's request ids stay until they expire, so that a late retry cannot act on its
  // namesake. A copy has no namesake.
  RETURN_IF_ERROR(context.catalog.Scan(
      snapshot::kSteps, Key(id, ""), "", [&](std::string_view, const v1::Step& step) {
        if (!step.request_id().empty()) {
          transaction.Erase(snapshot::kRequests, Key(step.caller(), step.request_id()));
        }
        return true;
      }));
  RETURN_IF_ERROR(BeginErasure(context, transaction, id));
  RETURN_IF_ERROR(context.catalog.Commit(transaction));
  sessions.Forget(id);
  return FinishErasure(context, id);
}

Status FinishErasure(Context& context, const std::string& id) {
  return Finish(context, id, Clock::now());
}

}  // namespace snapvm::server
