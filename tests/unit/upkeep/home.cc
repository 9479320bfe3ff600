#include "tests/unit/upkeep/home.h"

#include "server/core/caller.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/session_index.h"
#include "server/records/snapshots.h"
#include "server/upkeep/check.h"
#include "snapshot/lineage.h"
#include "snapshot/volume_writer.h"
#include "tests/support/pages.h"

namespace snapvm::server {
namespace {

std::string NameFor(const std::string& id) { return "s" + id.substr(20); }

std::string CommandIdFor(const std::string& snapshot_id) { return snapshot_id.substr(20); }

records::Snapshot SnapshotOf(const std::string& id, const snapshot::Volume& disk) {
  records::Snapshot record;
  record.mutable_info()->set_id(id);
  *record.mutable_info()->mutable_create_time() = TimestampNow();
  *record.mutable_disk() = snapshot::ToRecord(disk);
  return record;
}

}  // namespace

// Every third is so short that a run of it alone is kept beside its key, and not in a blob file.
std::string PageFor(uint64_t seed) {
  if (seed != Edited(seed, 0)) return EditedPage(PageFor(Edited(seed, 0)), seed >> 32);
  std::string page = seed == 0 ? "" : NoisePages(seed).substr(0, seed % 3 == 0 ? 64 : kPageBytes);
  page.resize(kPageBytes);
  return page;
}

StatusOr<std::unique_ptr<Home>> Home::Open(const std::string& directory,
                                           std::shared_ptr<rocksdb::FileSystem> file_system) {
  ASSIGN_OR_RETURN(auto daemon, OpenTestDaemon(directory, {.file_system = std::move(file_system)}));
  return std::make_unique<Home>(std::move(daemon));
}

Status Home::Begin(const std::string& id, const v1::Snapshot& start, v1::Step::Kind kind) {
  snapshot::Transaction transaction;
  SessionChange change(db(), {}, transaction);
  change.info().set_id(id);
  change.info().set_name(NameFor(id));
  change.SetState(v1::Session::PAUSED);
  change.SetHead(start);
  change.AddWholeStep({kind, "", {}, Request()}, start.id());
  AddReference(transaction, id, start.id());
  transaction.Put(snapshot::kSessionNames, NameFor(id), snapshot::LinkTo(id));
  RETURN_IF_ERROR(change.Finish().status());
  return db().catalog().Commit(transaction);
}

Status Home::Create(const std::string& id, const std::string& first_snapshot) {
  records::Snapshot first = SnapshotOf(first_snapshot, {.size_bytes = kDiskPages * kPageBytes});
  snapshot::Transaction transaction;
  transaction.KeepAlive(store().TakeGuard());
  records::System system;
  ASSIGN_OR_RETURN(*system.mutable_kernel()->mutable_image(),
                   snapshot::WriteBlob(db().volumes(), PageFor(1) + first_snapshot));
  ASSIGN_OR_RETURN(*first.mutable_system(),
                   snapshot::WriteBlob(db().volumes(), system.SerializeAsString()));
  snapshot::PutSnapshot(transaction, first);
  AddReference(transaction, id, first_snapshot);
  RETURN_IF_ERROR(db().catalog().Commit(transaction));
  return Begin(id, first.info(), v1::Step::CREATE);
}

Status Home::Fork(const std::string& id, const std::string& from_snapshot) {
  ASSIGN_OR_RETURN(const LockedSnapshot start, LockSnapshot(db(), from_snapshot));
  return Begin(id, start.info(), v1::Step::FORK);
}

std::string Home::OutputOf(const std::string& snapshot_id) {
  return snapshot_id + std::string(300, '.');
}

Status Home::Step(const std::string& id, const std::string& snapshot_id, const Pages& changes) {
  ASSIGN_OR_RETURN(const auto session, sessions().Find(Caller(), id));
  ASSIGN_OR_RETURN(const LockedSnapshot head,
                   LockSnapshot(db(), session->Describe().head_snapshot()));
  ASSIGN_OR_RETURN(const snapshot::Volume base, snapshot::FromRecord(head.record.disk()));
  const storage::Guard guard = store().TakeGuard();
  snapshot::VolumeWriter writer(db().volumes(), base);
  for (const auto& [page, seed] : changes) {
    RETURN_IF_ERROR(writer.Write(page * kPageBytes, PageFor(seed)));
  }
  ASSIGN_OR_RETURN(const snapshot::WrittenVolume written, writer.Finish());
  records::Snapshot record = SnapshotOf(snapshot_id, written.volume);
  *record.mutable_system() = head.record.system();
  records::Command command;
  command.mutable_info()->set_id(CommandIdFor(snapshot_id));
  ASSIGN_OR_RETURN(*command.add_output()->mutable_content(),
                   snapshot::WriteBlob(db().volumes(), OutputOf(snapshot_id)));
  return session->record().Commit([&](SessionChange& change) {
    v1::Snapshot& info = *record.mutable_info();
    info.set_step(change.AddWholeStep({v1::Step::EXEC, "", {}, Request()}, snapshot_id).number());
    info.set_session_id(id);
    info.set_session_name(session->name());
    change.PutCommand(command);
    change.SetHead(info);
    change.PutSnapshot(record);
    return OkStatus();
  });
}

Status Home::Rewind(const std::string& id, const std::string& snapshot_id) {
  ASSIGN_OR_RETURN(const auto session, sessions().Find(Caller(), id));
  ASSIGN_OR_RETURN(const LockedSnapshot target, LockSnapshot(db(), snapshot_id));
  return session->record().Commit([&](SessionChange& change) {
    change.AddWholeStep({v1::Step::REWIND, "", {}, Request()}, snapshot_id);
    change.SetHead(target.info());
    if (target.info().session_id() != id) AddReference(change.transaction(), id, snapshot_id);
    return OkStatus();
  });
}

Status Home::Keep(const std::string& snapshot_id) {
  ASSIGN_OR_RETURN(const LockedSnapshot pinned, LockSnapshot(db(), snapshot_id));
  return KeepSnapshot(db(), pinned, "", Request()).status();
}

Status Home::RemoveSnapshot(const std::string& snapshot_id) {
  return daemon_->purger.DeleteSnapshot(snapshot_id, Request());
}

Status Home::RemoveAndPurge(const std::string& id) {
  ASSIGN_OR_RETURN(const auto session, sessions().Find(Caller(), id));
  if (session->Describe().state() != v1::Session::REMOVED) {
    RETURN_IF_ERROR(session->removal().Remove(Request()));
  }
  RETURN_IF_ERROR(daemon_->purger.PurgeSession(id, "", Request()));
  return daemon_->purger.FinishErasure(id);
}

StatusOr<v1::Collection> Home::Collect(const v1::CollectGarbageRequest& request,
                                       const storage::Progress& progress) {
  return daemon_->collector.Collect(Caller(), request, progress);
}

v1::StoreCheck Home::Check(bool read_data) { return CheckStore(db(), read_data, Silent).value(); }

Status Home::ComparePages(const records::Volume& disk, const Pages& expected) {
  snapshot::Volumes uncached(store(), 64 * kKiB);
  ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(disk));
  uint64_t data_pages = 0;
  std::string content(kPageBytes, '\0');
  for (const auto& [page, seed] : expected) {
    RETURN_IF_ERROR(uncached.Read(volume, page * kPageBytes, content));
    if (content != PageFor(seed)) return absl::UnknownError(Cat("page ", page, " is wrong"));
    if (seed != 0) ++data_pages;
  }
  return data_pages == volume.data_pages ? OkStatus() : absl::UnknownError("it has other pages");
}

StatusOr<std::string> Home::ReadOutput(const std::string& id, const std::string& snapshot_id) {
  ASSIGN_OR_RETURN(
      const records::Command command,
      db().catalog().Get(snapshot::kCommands, snapshot::Key(id, CommandIdFor(snapshot_id))));
  snapshot::Volumes uncached(store(), 0);
  return snapshot::ReadBlob(uncached, command.output(0).content());
}

}  // namespace snapvm::server
