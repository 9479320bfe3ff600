// Adds a verified bundle to the store. Its signatures, records and trees are checked before the
// first page is written, each page before it is written, and one commit then makes all of it known.

#include <map>
#include <set>

#include "base/log.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/evidence/audit.h"
#include "server/evidence/jailed_reader.h"
#include "server/helper/process.h"
#include "server/records/chain.h"
#include "server/records/database.h"
#include "server/records/import_limits.h"
#include "server/records/session_index.h"
#include "server/records/snapshots.h"
#include "server/records/stored_records.h"
#include "server/records/tables.h"
#include "server/session/registry.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

using audit::Hash;
using Item = v1::BundleImport::Item;
using Record = audit::BundleRecords::Record;

// Only entries that no daemon wrote make so many keys of so few bytes.
constexpr size_t kMaxImportedKeys = 4'000'000;

Status Conflict(std::string_view what) {
  return Error(v1::BUNDLE_INVALID,
               Cat(what, "; what is here is never overwritten, so import it on another daemon"));
}

Hash ContentOf(records::Snapshot snapshot) {
  return Hash::Of(audit::Canonical(audit::ImmutableFields(std::move(snapshot))));
}

Status OtherSnapshot(const std::string& id) {
  return Conflict(Cat("its snapshot ", id, " differs from the one of that id here"));
}

Status LacksImage(const records::Snapshot& image) {
  return Error(v1::SNAPSHOT_NOT_FOUND,
               Cat("it leaves out the image ", Quoted(image.info().image()),
                   " as booted in snapshot ", image.info().id(),
                   ", which is not here; first import a complete bundle of a session that began "
                   "from that snapshot, or ask for this one without --without-image"));
}

class Import {
 public:
  Import(Database& db, audit::ReceivedBundle& bundle, bool keys_trusted,
         const audit::Progress& progress)
      : db_(db), bundle_(bundle), keys_trusted_(keys_trusted), progress_(progress) {}

  // Changes nothing.
  Status Plan(const Caller& caller) {
    RETURN_IF_ERROR(Lock({LockKind::kImport}));
    // Only such a caller may read every snapshot. No other learns whether this one is here.
    if (contents_.image() && !caller.Sees(v1::Session())) return LacksImage(*contents_.image());
    RETURN_IF_ERROR(LockKnownSnapshots());
    for (const Record& record : contents_.records())
      RETURN_IF_ERROR(Lock({LockKind::kRecord, record.id}));
    stored_.emplace(db_.store());
    RETURN_IF_ERROR(CheckNamedSnapshots());
    for (const Record& record : contents_.records()) RETURN_IF_ERROR(PlanRecord(record));
    return OkStatus();
  }

  bool changes_anything() const { return !transaction_.batch().empty(); }
  Item::Outcome OutcomeFor(const std::string& id) const { return outcomes_.at(id); }

  Status Commit(v1::Event event) {
    const auto get = [&](const Hash& id) { return db_.store().Get(id); };
    RETURN_IF_ERROR(bundle_.ListImage(get, progress_));
    RETURN_IF_ERROR(bundle_.TakeObjects([&](std::span<const storage::Object> objects) {
      // Deltas can unpack to far more than the file's size.
      RETURN_IF_ERROR(
          storage::CheckScratchSpace(db_.scratch_directory(), objects.size() * kPageBytes));
      return db_.store().Put(objects).status();
    }));
    RETURN_IF_ERROR(bundle_.CheckTrees(get, progress_));
    return db_.daemon_log().Commit(std::move(transaction_), std::move(event));
  }

 private:
  Status Lock(const LockKey& key) {
    std::optional<Lease> lock = db_.locks().LockExclusive(key, After(kMaxWait));
    if (!lock) return Error(v1::SESSION_BUSY, "another import or a purge is under way; try again");
    leases_.push_back(*std::move(lock));
    return OkStatus();
  }

  Status LockKnownSnapshots() {
    for (const auto& [id, content] : contents_.covered()) {
      StatusOr<LockedSnapshot> locked = LockSnapshot(db_, id);
      if (ReasonOf(locked.status()) == v1::SNAPSHOT_NOT_FOUND) {
        // Pages that happen to be in the store do not count: they could be a purged session's.
        if (contents_.image() && contents_.image()->info().id() == id) {
          return LacksImage(*contents_.image());
        }
        if (contents_.HasSnapshot(id)) wanted_.insert(id);
        continue;
      }
      RETURN_IF_ERROR(locked.status());
      if (ContentOf(locked->record) != content) return OtherSnapshot(id);
      leases_.push_back(std::move(locked->lock));
    }
    return OkStatus();
  }

  // Records here go on naming a snapshot that has been removed, so its id must not get new content.
  Status CheckNamedSnapshots() {
    const auto visit = [&](std::string_view, const records::Seal& seal) -> StatusOr<bool> {
      records::Entry entry;
      if (!entry.ParseFromString(seal.entry())) return true;
      for (const records::Snapshot& snapshot : entry.snapshots()) {
        const std::string& id = snapshot.info().id();
        const auto theirs = contents_.covered().find(id);
        if (theirs == contents_.covered().end() || theirs->second == ContentOf(snapshot)) continue;
        return OtherSnapshot(id);
      }
      RETURN_IF_ERROR(progress_("Comparing", 0, 0));
      return true;
    };
    RETURN_IF_ERROR(db_.catalog().Scan(kChain, "", "", visit));
    // Nor may a bundle supply what new sessions of an image start from.
    return db_.catalog().Scan(snapshot::kBootedSnapshots, "", "",
                              [&](std::string_view, const records::Link& link) {
                                wanted_.erase(link.id());
                                return true;
                              });
  }

  Status PlanRecord(const Record& record) {
    ASSIGN_OR_RETURN(const auto local, stored_->Find(snapshot::kSessions, record.id));
    const uint64_t theirs = record.history.head().sequence;
    const uint64_t ours = local ? local->last_event() : 0;
    const std::string session = Cat("its session ", Quoted(record.history.name()));
    if (local && !IsImported(*local) && theirs > ours) {
      return Conflict(Cat(session, " is this daemon's own, and has entries that it did not write"));
    }
    const bool writable = !local || IsImported(*local);
    ASSIGN_OR_RETURN(const auto common, stored_->Entry(record.id, std::min(ours, theirs)));
    const size_t keys_before = transaction_.batch().size();
    std::string key = common ? common->entry.signer() : "";  // Empty: any.
    const auto visit = [&](const audit::SealedEntry& sealed) -> Status {
      RETURN_IF_ERROR(CheckAdmissible(sealed));
      const uint64_t sequence = sealed.head.sequence;
      if (sequence == std::min(ours, theirs) && (!common || common->head != sealed.head)) {
        return Conflict(Cat(session, " has another history than the one of that id here"));
      }
      if (sequence > ours && !key.empty() && sealed.entry.signer() != key) {
        return Conflict(Cat(session, " goes on under another key than it has here"));
      }
      // Anyone can sign a claim, and the true one would then come too late.
      if (sequence >= ours && sealed.event.kind() == v1::Event::RELEASED && keys_trusted_)
        key.clear();
      if (sequence > ours) PutEntry(transaction_, sealed);
      if (writable) RETURN_IF_ERROR(PlanSnapshots(sealed.entry));
      if (transaction_.batch().size() > kMaxImportedKeys) {
        return Error(v1::LIMIT_EXCEEDED, Cat("it would add more than the limit of ",
                                             kMaxImportedKeys, " keys to the store"));
      }
      return progress_("Comparing", 0, 0);
    };
    RETURN_IF_ERROR(bundle_.ForEachEntry(record, visit));
    if (theirs > ours) RETURN_IF_ERROR(PlanSession(record, /*is_new=*/!local));
    outcomes_[record.id] = !local                                       ? Item::ADDED
                           : transaction_.batch().size() != keys_before ? Item::EXTENDED
                                                                        : Item::UNCHANGED;
    return OkStatus();
  }

  Status PlanSnapshots(const records::Entry& entry) {
    for (const records::Snapshot& snapshot : entry.snapshots()) {
      if (wanted_.erase(snapshot.info().id()) == 0) continue;
      ASSIGN_OR_RETURN(const auto source,
                       stored_->Find(snapshot::kSessions, snapshot.info().session_id()));
      // One of our own sessions has all the snapshots that it should have.
      if (!source || IsImported(*source)) snapshot::PutSnapshot(transaction_, snapshot);
    }
    return OkStatus();
  }

  Status PlanSession(const Record& record, bool is_new) {
    records::Session session = record.history.Session();
    v1::Session& info = *session.mutable_info();
    info.set_state(v1::Session::IMPORTED);
    info.clear_pause_reason();
    info.clear_failure();
    info.clear_jail();
    ClearSharing(session);
    transaction_.Put(snapshot::kSessions, record.id, session);
    for (const auto& [id, snapshot] : record.history.snapshots()) {
      if (!snapshot.own) AddReference(transaction_, record.id, id);
    }
    return is_new ? IndexImported(db_.catalog(), transaction_, info, {}) : OkStatus();
  }

  Database& db_;
  audit::ReceivedBundle& bundle_;
  const audit::BundleRecords& contents_ = bundle_.contents();
  const bool keys_trusted_;
  const audit::Progress& progress_;
  std::vector<Lease> leases_;
  // As of when the leases were taken. Its guard keeps the new pages, and the image's, until the
  // commit.
  std::optional<StoredRecords> stored_;
  std::set<std::string> wanted_;  // The bundle's snapshots that the store lacks.
  snapshot::Transaction transaction_;
  std::map<std::string, Item::Outcome> outcomes_;
};

v1::Event ImportEvent(const Caller& caller, const v1::Verification& verification) {
  const v1::Bundle& bundle = verification.bundle();
  v1::Event event;
  event.set_kind(v1::Event::BUNDLE_IMPORTED);
  event.set_caller(caller.name());
  event.set_detail(Cat(verification.records(0).session_name(), " (session ", bundle.session_id(),
                       ", head ", bundle.head(), ", key ", bundle.key(), ")",
                       bundle.sessions() > 1 ? Cat(" and ", bundle.sessions() - 1, " more") : "",
                       bundle.has_left_out() ? Cat(", with the pages of snapshot ",
                                                   bundle.left_out().snapshot(), " from here")
                                             : ""));
  return event;
}

}  // namespace

StatusOr<v1::BundleImport> ImportBundle(Database& db, SessionRegistry& sessions,
                                        HelperLauncher& helpers, const Caller& caller,
                                        const Fd& file, uint64_t size_bytes, const v1::Trust& trust,
                                        const audit::Progress& progress) {
  ASSIGN_OR_RETURN(JailedBundleReader reader,
                   JailedBundleReader::Start(helpers, db.scratch_directory(), file, size_bytes,
                                             trust, progress));
  audit::ReceivedBundle bundle(file.get(), size_bytes, audit::IndexFilesIn(db.scratch_directory()),
                               [&] { return reader.Next(); });
  v1::BundleImport result;
  v1::Verification& verification = *result.mutable_verification();
  ASSIGN_OR_RETURN(verification, bundle.Verify(trust, progress));

  Import plan(db, bundle, verification.keys_trusted(), progress);
  RETURN_IF_ERROR(plan.Plan(caller));
  if (plan.changes_anything()) {
    RETURN_IF_ERROR(storage::CheckScratchSpace(db.scratch_directory(), size_bytes));
    RETURN_IF_ERROR(plan.Commit(ImportEvent(caller, verification)));
  } else {
    // The answer says that the bundle is intact, so its pages are hashed all the same.
    RETURN_IF_ERROR(
        bundle.TakeObjects([](std::span<const storage::Object>) { return OkStatus(); }));
  }
  for (const v1::VerifiedRecord& record : verification.records()) {
    Item& item = *result.add_sessions();
    item.set_session_id(record.session_id());
    item.set_name(record.session_name());
    item.set_outcome(plan.OutcomeFor(record.session_id()));
    if (item.outcome() == Item::UNCHANGED) continue;
    sessions.Forget(item.session_id());  // Or it would go on showing the shorter record.
    Log(LogLevel::kInfo, "session ", item.name(), ": imported by ", caller.name());
  }
  return result;
}

}  // namespace snapvm::server
