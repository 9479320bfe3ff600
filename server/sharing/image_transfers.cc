// Images to and from a bucket.

#include "audit/history.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/images/images.h"
#include "server/records/database.h"
#include "server/records/import_limits.h"
#include "server/records/names.h"
#include "server/records/snapshots.h"
#include "server/records/tables.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"
#include "server/sharing/transfers.h"
#include "server/sharing/uploader.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

Status CheckSharedImage(const records::SharedImage& shared, const std::string& name) {
  const v1::Image& info = shared.image().info();
  if (info.name() != name || !audit::IsId(shared.image().id()) || !audit::HasSaneTimes(shared) ||
      info.ByteSizeLong() > kMiB || info.snapshot() != shared.snapshot().info().id() ||
      (shared.has_snapshot() && !audit::IsId(info.snapshot()))) {
    return absl::InvalidArgumentError("its parts do not fit together");
  }
  RETURN_IF_ERROR(CheckImageConfig(info.config()));
  return shared.has_snapshot() ? CheckAdmissible(shared.snapshot()) : OkStatus();
}

// On another daemon, a token of the same name is somebody else's.
records::Image WithoutTokens(records::Image image) {
  image.mutable_info()->clear_tokens();
  return image;
}

}  // namespace

StatusOr<v1::Transfer> PushImage(Database& db, const Remotes& remotes, const RemoteHandle& handle,
                                 const std::string& name, bool repair) {
  if (!OwnerOfImage(name).empty()) {
    return Error(v1::INVALID_REQUEST, Cat("image ", Quoted(name),
                                          " is private to its token, which other hosts do not "
                                          "know; commit a session of it as a shared image"));
  }
  ASSIGN_OR_RETURN(const PinnedImage image, PinImage(db, Caller(), name));
  records::SharedImage shared;
  *shared.mutable_image() = WithoutTokens(image.record);
  v1::RemoteItem& item = *shared.mutable_item();
  item.set_kind(v1::RemoteItem::IMAGE);
  item.set_name(name);
  item.set_id(image.record.id());
  remotes.Stamp(item);

  handle.transfer->SetStage("Sending");
  Uploader uploader(db.store(), handle, repair);
  RETURN_IF_ERROR(uploader.Add(snapshot::RootsOf(image.record)));
  if (const std::string& id = image.record.info().snapshot(); !id.empty()) {
    ASSIGN_OR_RETURN(const LockedSnapshot start, LockSnapshot(db, id));
    RETURN_IF_ERROR(uploader.Add(snapshot::RootsOf(start.record)));
    *shared.mutable_snapshot() = audit::ImmutableFields(start.record);
  }
  ASSIGN_OR_RETURN(const records::Pack pack, uploader.Finish());
  v1::Transfer result;
  const auto prepare = [&]() -> StatusOr<records::LedgerEntry> {
    ASSIGN_OR_RETURN(const auto theirs, handle.ledger().Find(kSharedImages, name));
    const bool same = theirs && theirs->item().id() == item.id();
    *result.mutable_item() = same ? theirs->item() : item;
    records::LedgerEntry entry;
    if (!pack.blocks().empty()) *entry.mutable_pack() = pack;
    if (!same) *entry.add_images() = shared;
    return entry;
  };
  RETURN_IF_ERROR(handle.ledger().Append(prepare, *handle.transfer));
  return result;
}

StatusOr<v1::Transfer> PullImage(Database& db, const Caller& caller, const RemoteHandle& handle,
                                 const std::string& name, bool repair) {
  RETURN_IF_ERROR(CheckName("image", name));
  ASSIGN_OR_RETURN(const auto shared, handle.ledger().Find(kSharedImages, name));
  if (!shared) {
    return Error(v1::IMAGE_NOT_FOUND,
                 Cat("the remote ", Quoted(handle.remote->name), " has no image ", Quoted(name),
                     "; 'snapctl remote ls ", handle.remote->name, "' lists what it has"));
  }
  if (const Status sane = CheckSharedImage(*shared, name); !sane.ok()) {
    return storage::BucketDamaged(Cat("the image ", name), Cat("is malformed: ", sane.message()));
  }
  v1::Transfer result;
  *result.mutable_item() = shared->item();
  ASSIGN_OR_RETURN(const auto ours, db.catalog().Find(snapshot::kImages, name));
  if (ours && ours->id() != shared->image().id()) {
    return Error(v1::NAME_IN_USE, Cat("another image here is named ", Quoted(name),
                                      "; first run: snapctl image rm ", name));
  }
  if (ours && !repair) return result;

  ASSIGN_OR_RETURN(const Lease reserved, ours ? Lease() : ReserveImageName(db, name));
  snapshot::Transaction transaction;
  Arrivals arrivals(*handle.remote);
  StatusOr<LockedSnapshot> start;
  if (shared->has_snapshot()) {
    start = LockSnapshot(db, shared->snapshot().info().id());
    if (ReasonOf(start.status()) == v1::SNAPSHOT_NOT_FOUND) {
      snapshot::PutSnapshot(transaction, audit::ImmutableFields(shared->snapshot()));
      result.set_snapshots(1);
    } else {
      RETURN_IF_ERROR(start.status());
    }
    arrivals.Add(transaction, snapshot::RootsOf(shared->snapshot()), Arrivals::Rank::kFirst);
  }
  if (!ours) transaction.Put(snapshot::kImages, name, WithoutTokens(shared->image()));
  arrivals.Add(transaction, snapshot::RootsOf(shared->image()), Arrivals::Rank::kFirst);
  RETURN_IF_ERROR(arrivals.Commit([&] {
    return db.daemon_log().Commit(
        std::move(transaction), TransferEvent(v1::Event::PULLED, caller,
                                              Cat("image ", name, " from ", handle.remote->name)));
  }));
  return result;
}

}  // namespace snapvm::server
