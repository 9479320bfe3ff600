// Pushing sessions and snapshots. Objects go first, then entries, and one entry of the ledger makes
// all of it count.

#include <map>

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/roots.h"
#include "server/records/session_index.h"
#include "server/records/stored_records.h"
#include "server/records/tables.h"
#include "server/session/refs.h"
#include "server/session/registry.h"
#include "server/session/session.h"
#include "server/sharing/ownership.h"
#include "server/sharing/remotes.h"
#include "server/sharing/segments.h"
#include "server/sharing/transfers.h"
#include "server/sharing/uploader.h"

namespace snapvm::server {
namespace {

using SharedOrNone = std::optional<records::SharedSession>;

// One session's record, its ancestors' up to each fork, and some of their snapshots.
class PushBatch {
 public:
  PushBatch(Database& db, const Remotes& remotes, const RemoteHandle& handle, bool repair)
      : db_(db), remotes_(remotes), handle_(handle), repair_(repair) {}

  // With no `snapshot_id`, all of the session. `releasing` needs the session's OperationLock.
  Status Plan(const std::string& session_id, const std::string& snapshot_id, bool releasing) {
    // It holds a guard, so it goes once all is pinned.
    const StoredRecords stored(db_.store());
    ASSIGN_OR_RETURN(const records::Session session, stored.Session(session_id));
    RETURN_IF_ERROR(
        PlanRecord(stored, session, session.last_event(), snapshot_id.empty(), releasing));
    if (!snapshot_id.empty()) {
      RETURN_IF_ERROR(PlanSnapshot(stored, session_id, snapshot_id, !IsForeign(session.info())));
    }
    ASSIGN_OR_RETURN(const auto ancestors, stored.Ancestors(Caller(), session));
    for (const auto& [ancestor, entries] : ancestors) {
      const Status status =
          PlanRecord(stored, ancestor, entries, /*whole=*/false, /*releasing=*/false);
      // A fork is the way to keep the work of a copy that has diverged, so it goes without that.
      if (ReasonOf(status) == v1::SESSION_ELSEWHERE) break;
      RETURN_IF_ERROR(status);
    }
    return OkStatus();
  }

  // Adds to the counts in `result`, and sets its item.
  Status Send(v1::Transfer& result) {
    Uploader uploader(db_.store(), handle_, repair_);
    for (size_t i = 0; i < trees_.size(); ++i) {
      handle_.transfer->SetStage(Cat("Sending snapshot ", i + 1, " of ", trees_.size()));
      RETURN_IF_ERROR(uploader.Add(trees_[i].first));
    }
    handle_.transfer->SetStage("Sending the record");
    for (Record& record : records_) {
      const v1::RemoteItem& offered = record.offer.item;
      ASSIGN_OR_RETURN(record.segments,
                       SendEntries(db_.catalog(), handle_, offered.id(), record.first, record.last,
                                   [&](const audit::SealedEntry& sealed) {
                                     return uploader.Add(RootsOfEntry(sealed.entry));
                                   }));
    }
    ASSIGN_OR_RETURN(const records::Pack pack, uploader.Finish());
    uint64_t entries = 0;
    RETURN_IF_ERROR(
        handle_.ledger().Append([&] { return Prepare(pack, entries); }, *handle_.transfer));
    ASSIGN_OR_RETURN(const SharedOrNone now,
                     handle_.ledger().Find(kSharedSessions, records_[0].offer.item.id()));
    if (now) *result.mutable_item() = now->item();
    result.set_entries(result.entries() + entries);
    result.set_snapshots(result.snapshots() + new_snapshots_);
    return OkStatus();
  }

 private:
  struct Record {
    PushOffer offer;
    // The entries to send.
    uint64_t first = 0;
    uint64_t last = 0;
    std::vector<records::Segment> segments;
  };

  PushOffer::Role RoleFor(const records::Session& session, bool whole, bool releasing) const {
    const v1::Session& info = session.info();
    if (!whole || IsImported(session)) return PushOffer::Role::kCopy;
    if (info.state() == v1::Session::REMOVED) return PushOffer::Role::kEnd;
    if (info.bucket_id() != handle_.ledger().bucket_id()) return PushOffer::Role::kLeave;
    if (!info.released()) return PushOffer::Role::kOwn;
    return releasing ? PushOffer::Role::kRelease : PushOffer::Role::kCopy;
  }

  // By the store as it is now, since another push of ours may have got further than this one.
  StatusOr<SharedOrNone> Judge(const PushOffer& offer, const SharedOrNone& theirs) const {
    if (!theirs) return CheckOffer(offer, theirs, /*follows=*/true);
    ASSIGN_OR_RETURN(const auto event,
                     db_.catalog().Find(snapshot::kEvents,
                                        snapshot::Key(theirs->item().id(), EntriesOf(*theirs))));
    return CheckOffer(offer, theirs, event && event->record_head() == theirs->item().record_head());
  }

  Status PlanRecord(const StoredRecords& stored, const records::Session& session, uint64_t entries,
                    bool whole, bool releasing) {
    const std::string& id = session.info().id();
    ASSIGN_OR_RETURN(const SharedOrNone theirs, handle_.ledger().Find(kSharedSessions, id));
    const uint64_t there = theirs ? EntriesOf(*theirs) : 0;
    // What can be resumed from the bucket must have there every snapshot that its record names.
    if (theirs && theirs->item().kind() != v1::RemoteItem::RECORD && entries > there) whole = true;
    if (whole) entries = session.last_event();

    Record record{.offer = {.role = RoleFor(session, whole, releasing)}};
    record.offer.claims.assign(session.claims().begin(), session.claims().end());
    ASSIGN_OR_RETURN(record.offer.item, ItemAt(stored, session, entries));
    RETURN_IF_ERROR(Judge(record.offer, theirs).status());
    record.first = repair_ ? 1 : there + 1;
    record.last = entries;
    const PushOffer::Role role = record.offer.role;
    const bool may_rename = role != PushOffer::Role::kCopy && role != PushOffer::Role::kLeave;
    records_.push_back(std::move(record));
    if (!whole) return OkStatus();
    for (const LinkTable index : {kReferences, snapshot::kSessionSnapshots}) {
      ASSIGN_OR_RETURN(const auto ids, LinkedIds(snapshot::Records(stored.view()), index, id));
      for (const std::string& each : ids) {
        RETURN_IF_ERROR(PlanSnapshot(stored, id, each, may_rename));
      }
    }
    return OkStatus();
  }

  StatusOr<v1::RemoteItem> ItemAt(const StoredRecords& stored, const records::Session& session,
                                  uint64_t entries) {
    v1::RemoteItem item;
    item.set_id(session.info().id());
    item.set_name(session.info().name());
    remotes_.Stamp(item);
    // The first entry of a commit has the session.
    for (uint64_t sequence = entries; sequence > 0; --sequence) {
      ASSIGN_OR_RETURN(const auto sealed, stored.Entry(item.id(), sequence));
      if (!sealed) break;
      if (sequence == entries) item.set_record_head(sealed->head.ToString());
      if (!sealed->entry.has_session()) continue;
      item.set_last_step(sealed->entry.session().info().last_step());
      return item;
    }
    return Error(v1::STORE_DAMAGED, Cat("the record of session ", Quoted(item.name()),
                                        " is damaged; 'snapctl audit verify' says how"));
  }

  // A snapshot that the bucket has keeps its names there unless `may_rename`.
  Status PlanSnapshot(const StoredRecords& stored, const std::string& session_id,
                      const std::string& id, bool may_rename) {
    ASSIGN_OR_RETURN(const auto record, stored.Find(snapshot::kSnapshots, id));
    if (!record) return OkStatus();
    records::SharedSnapshot shared;
    shared.set_id(id);
    shared.set_session_id(session_id);
    const bool own = record->info().session_id() == session_id;
    if (own) {
      *shared.mutable_names() = record->info().names();
      shared.set_kept(record->info().kept());
    }
    ASSIGN_OR_RETURN(const auto theirs, handle_.ledger().Find(kSharedSnapshots, id));
    if ((!theirs || repair_) && !snapshots_.contains(id)) {
      const snapshot::Roots roots = snapshot::RootsOf(*record);
      trees_.emplace_back(roots, db_.volumes().pins().Add(roots));
      new_snapshots_ += theirs ? 0 : 1;
    }
    if (!theirs || (own && may_rename && audit::Canonical(*theirs) != audit::Canonical(shared))) {
      if (own || !snapshots_.contains(id)) snapshots_[id] = std::move(shared);
    }
    return OkStatus();
  }

  StatusOr<records::LedgerEntry> Prepare(const records::Pack& pack, uint64_t& entries) const {
    records::LedgerEntry entry;
    if (!pack.blocks().empty()) *entry.mutable_pack() = pack;
    for (const auto& [id, shared] : snapshots_) *entry.add_snapshots() = shared;
    entries = 0;
    for (const Record& record : records_) {
      ASSIGN_OR_RETURN(const SharedOrNone theirs,
                       handle_.ledger().Find(kSharedSessions, record.offer.item.id()));
      ASSIGN_OR_RETURN(const SharedOrNone next, Judge(record.offer, theirs));
      if (next) {
        *entry.add_sessions() = *next;
        entries += EntriesOf(*next) - (theirs ? EntriesOf(*theirs) : 0);
      }
      // A copy that is behind would put a shorter segment in the place of one that is needed.
      const bool mends = repair_ && theirs && EntriesOf(*theirs) == record.last;
      if (next || mends)
        entry.mutable_segments()->Add(record.segments.begin(), record.segments.end());
    }
    return entry;
  }

  Database& db_;
  const Remotes& remotes_;
  const RemoteHandle& handle_;
  const bool repair_;
  std::vector<Record> records_;  // The one that was asked for is first.
  std::vector<std::pair<snapshot::Roots, snapshot::Pin>> trees_;
  std::map<std::string, records::SharedSnapshot> snapshots_;  // Those that the ledger is to get.
  uint64_t new_snapshots_ = 0;
};

StatusOr<v1::Transfer> PushRef(Database& db, SessionRegistry& sessions, const Remotes& remotes,
                               const Caller& caller, const RemoteHandle& handle,
                               const v1::PushRequest& request) {
  const std::string& ref = request.ref();
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, sessions.Lookup(caller, ref));
  // A record can be pushed even if its latest snapshot is gone.
  StatusOr<ResolvedRef> resolved = ResolveRef(db, sessions, caller, ref, RefTime::kLatest);
  if (session != nullptr && (!resolved.ok() || resolved->session == session)) {
    resolved = absl::CancelledError();  // Its lock must not hold up the session's own work.
    return PushSession(db, remotes, *session, caller, handle, request);
  }
  RETURN_IF_ERROR(resolved.status());
  if (resolved->session == nullptr) {
    return Error(v1::INVALID_REQUEST, Cat("no session's record covers the snapshot ", Quoted(ref),
                                          "; push its image, or a fork of it"));
  }
  v1::Transfer result;
  result.set_snapshot(resolved->snapshot.info().id());
  PushBatch batch(db, remotes, handle, request.repair());
  RETURN_IF_ERROR(batch.Plan(resolved->session->id(), result.snapshot(), /*releasing=*/false));
  RETURN_IF_ERROR(batch.Send(result));
  return result;
}

}  // namespace

StatusOr<v1::Transfer> PushSession(Database& db, const Remotes& remotes, Session& session,
                                   const Caller& caller, const RemoteHandle& handle,
                                   const v1::PushRequest& request) {
  v1::Transfer result;
  const auto ship = [&](bool repair, bool releasing) {
    PushBatch batch(db, remotes, handle, repair);
    RETURN_IF_ERROR(batch.Plan(session.id(), "", releasing));
    return batch.Send(result);
  };
  const std::string& bucket_id = handle.ledger().bucket_id();
  RETURN_IF_ERROR(session.sharing().Share(bucket_id));
  // All is sent while the session is still ours, so that an outage seldom finds it released.
  RETURN_IF_ERROR(ship(request.repair(), /*releasing=*/false));
  if (request.keep()) return result;
  RETURN_IF_ERROR(session.sharing().Release(caller, bucket_id, handle.remote->name, [&] {
    return ship(/*repair=*/false, /*releasing=*/true);
  }));
  return result;
}

StatusOr<v1::Transfer> Push(Database& db, SessionRegistry& sessions, Remotes& remotes,
                            const Caller& caller, const v1::PushRequest& request,
                            const storage::Progress& progress) {
  const std::string& what = request.has_image() ? request.image() : request.ref();
  RETURN_IF_ERROR(CheckSubject(what));
  ASSIGN_OR_RETURN(const RemoteHandle handle, BeginTransfer(remotes, request.remote(), progress));
  RETURN_IF_ERROR(db.daemon_log().Commit(
      {},
      TransferEvent(v1::Event::PUSH_STARTED, caller,
                    Cat(request.has_image() ? "image " : "", what, " to ", handle.remote->name))));
  ASSIGN_OR_RETURN(v1::Transfer result,
                   request.has_image() ? PushImage(db, remotes, handle, what, request.repair())
                                       : PushRef(db, sessions, remotes, caller, handle, request));
  Summarise(handle, result);
  return result;
}

}  // namespace snapvm::server
