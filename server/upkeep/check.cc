#include "server/upkeep/check.h"

#include <set>

#include "absl/strings/strip.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/records/maintenance_lock.h"
#include "server/records/roots.h"
#include "server/records/stored_records.h"
#include "server/records/tables.h"
#include "server/records/verification.h"
#include "snapshot/lineage.h"
#include "snapshot/tracer.h"

namespace snapvm::server {
namespace {

using v1::Damage;

// So that the result fits into a message.
constexpr int kMaxFindings = 4000;
constexpr size_t kMaxFindingBytes = 400;
constexpr uint64_t kCheckingMemoryBytes = 64 * kMiB;

Damage Affecting(Damage::Kind kind, const std::string& session_id = "",
                 const std::string& session_name = "") {
  Damage damage;
  damage.set_kind(kind);
  damage.set_session_id(Printable(session_id, kMaxNameBytes));
  damage.set_session_name(Printable(session_name, kMaxNameBytes));
  return damage;
}

class Checker {
 public:
  Checker(Database& db, bool read_data, const storage::Progress& progress)
      : db_(db),
        stored_(db.store()),
        records_(stored_.view()),
        progress_(progress),
        stats_(db.store().Stats()),
        tracer_(db.store(),
                read_data ? snapshot::Tracer::Pages::kRead : snapshot::Tracer::Pages::kLocate,
                kCheckingMemoryBytes, [this](const storage::ObjectId&) {
                  ++reached_;
                  return Tick();
                }) {
    result_.set_read_data(read_data);
  }

  StatusOr<v1::StoreCheck> Run() && {
    RETURN_IF_ERROR(ForEachKey(snapshot::kSessions.prefix, &Checker::CheckSession));
    RETURN_IF_ERROR(Note(Affecting(Damage::RECORD), CheckChain(audit::kDaemonRecord)));
    RETURN_IF_ERROR(ForEachKey(snapshot::kImages.prefix, &Checker::CheckImage));
    RETURN_IF_ERROR(Note(Affecting(Damage::KEY),
                         ForEachSnapshot(records_, [this](const auto& id, const auto& record) {
                           return CheckSnapshot(id, record);
                         })));
    RETURN_IF_ERROR(ForEachKey("", &Checker::CheckKey));
    RETURN_IF_ERROR(Note(Affecting(Damage::KEY), db_.store().upkeep().CheckKeys(
                                                     [this](auto, auto, auto) { return Tick(); })));
    for (const LinkTable index : {snapshot::kSessionNames, snapshot::kOwnedSessions,
                                  kRemovedSessions, kOwnedRemovedSessions, kImportedSessions}) {
      RETURN_IF_ERROR(CheckIndex(index, snapshot::kSessions.prefix));
    }
    for (const LinkTable index :
         {snapshot::kSnapshotNames, snapshot::kSnapshotTimes, snapshot::kSessionSnapshots}) {
      RETURN_IF_ERROR(CheckIndex(index, snapshot::kSnapshots.prefix));
    }
    result_.set_whole(result_.damage_count() == 0);
    return std::move(result_);
  }

 private:
  Status Tick() {
    const uint64_t objects = stats_.pages + stats_.nodes;
    if (stopped_.ok()) stopped_ = progress_("Checking", std::min(reached_, objects), objects);
    return stopped_;
  }

  // Every failure is damage, even one of I/O, unless it is the caller who has stopped us.
  Status Note(Damage damage, const Status& outcome) {
    RETURN_IF_ERROR(Tick());
    if (outcome.ok()) return OkStatus();
    result_.set_damage_count(result_.damage_count() + 1);
    if (result_.damage_size() == kMaxFindings) return OkStatus();
    damage.set_message(Printable(
        ToStd(absl::StripPrefix(outcome.message(), "the store is damaged: ")), kMaxFindingBytes));
    *result_.add_damage() = std::move(damage);
    return OkStatus();
  }

  Status ForEachKey(std::string_view prefix, Status (Checker::*check)(const std::string&)) {
    return Note(Affecting(Damage::KEY), stored_.view().ScanKeys(prefix, [&](std::string_view key) {
      return (this->*check)(std::string(key));
    }));
  }

  Status Require(const std::string& key, std::string_view named_by) const {
    ASSIGN_OR_RETURN(const auto value, stored_.view().Read(key));
    if (value) return OkStatus();
    return Error(v1::STORE_DAMAGED, Cat("record ", Quoted(key), " is missing, and ", named_by));
  }

  Status CheckChain(const std::string& id) {
    return CheckStoredRecord(db_, stored_, id, [this](auto, auto, auto) { return Tick(); });
  }

  Status CheckHead(const v1::Session& session) {
    ASSIGN_OR_RETURN(const records::Snapshot head,
                     records_.Get(snapshot::kSnapshots, session.head_snapshot()));
    RETURN_IF_ERROR(tracer_.Trace(snapshot::RootsOf(head)));
    return Require(Cat(snapshot::kSessionNames.prefix, session.name()), "the session needs it");
  }

  Status CheckSession(const std::string& id) {
    const StatusOr<records::Session> record = records_.Get(snapshot::kSessions, id);
    if (!record.ok()) return Note(Affecting(Damage::SESSION, id), record.status());
    const v1::Session& session = record->info();
    if (session.throw_away()) return OkStatus();
    result_.set_sessions(result_.sessions() + 1);
    if (NeedsHead(session)) {
      Damage damage = Affecting(Damage::SESSION, id, session.name());
      damage.set_snapshot(session.head_snapshot());
      RETURN_IF_ERROR(Note(std::move(damage), CheckHead(session)));
    }
    Status status = CheckChain(id);
    if (status.ok()) {
      status = ForEachRootOfSteps(records_, id,
                                  [this](const auto& roots) { return tracer_.Trace(roots); });
    }
    return Note(Affecting(Damage::RECORD, id, session.name()), status);
  }

  Status CheckImage(const std::string& name) {
    result_.set_images(result_.images() + 1);
    const auto check = [&]() -> Status {
      ASSIGN_OR_RETURN(const records::Image image, records_.Get(snapshot::kImages, name));
      RETURN_IF_ERROR(tracer_.Trace(snapshot::RootsOf(image)));
      if (image.info().snapshot().empty()) return OkStatus();
      ASSIGN_OR_RETURN(const records::Snapshot start,
                       records_.Get(snapshot::kSnapshots, image.info().snapshot()));
      return tracer_.Trace(snapshot::RootsOf(start));
    };
    Damage damage = Affecting(Damage::IMAGE);
    damage.set_image(Printable(name, kMaxNameBytes));
    return Note(std::move(damage), check());
  }

  Status CheckSnapshot(const std::string& id, const StatusOr<records::Snapshot>& record) {
    if (!record.ok() && !unreadable_.insert(id).second) return OkStatus();
    result_.set_snapshots(result_.snapshots() + 1);
    const v1::Snapshot& info = record.ok() ? record->info() : v1::Snapshot::default_instance();
    Damage damage = Affecting(Damage::SNAPSHOT, info.session_id(), info.session_name());
    damage.set_snapshot(Printable(id, kMaxNameBytes));
    damage.set_step(info.step());
    if (info.session_id().empty()) damage.set_image(info.image());
    if (!record.ok()) return Note(std::move(damage), record.status());

    Status status = tracer_.Trace(snapshot::RootsOf(*record));
    snapshot::Transaction links;
    snapshot::PutSnapshot(links, *record);
    for (const auto& [key, value] : links.batch()) status.Update(Require(key, "should list it"));
    return Note(std::move(damage), status);
  }

  Status CheckKey(const std::string& key) {
    return Note(Affecting(Damage::KEY), stored_.view().Read(key).status());
  }

  // A link that cannot be read has been noted as a key.
  Status CheckIndex(LinkTable index, std::string_view target_prefix) {
    const auto visit = [&](std::string_view key) {
      const auto link = records_.Find(index, key);
      if (!link.ok() || !*link) return OkStatus();
      return Note(Affecting(Damage::KEY),
                  Require(Cat(target_prefix, (*link)->id()),
                          Cat(Quoted(Cat(index.prefix, key)), " names it")));
    };
    return Note(Affecting(Damage::KEY), stored_.view().ScanKeys(index.prefix, visit));
  }

  Database& db_;
  const StoredRecords stored_;
  const snapshot::Records records_;
  const storage::Progress& progress_;
  const storage::StoreStats stats_;
  snapshot::Tracer tracer_;
  uint64_t reached_ = 0;
  Status stopped_;
  std::set<std::string> unreadable_;  // Snapshots.
  v1::StoreCheck result_;
};

}  // namespace

StatusOr<v1::StoreCheck> CheckStore(Database& db, bool read_data,
                                    const storage::Progress& progress) {
  ASSIGN_OR_RETURN(const Lease lock, LockMaintenance(db, LockKind::kCheck, progress));
  db.store().upkeep().DropCaches();
  return Checker(db, read_data, progress).Run();
}

}  // namespace snapvm::server
