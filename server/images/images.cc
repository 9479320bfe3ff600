#include "server/images/images.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/machine/guest.h"
#include "snapshot/lineage.h"
#include "snapshot/roots.h"

namespace snapvm::server {
namespace {

// What a guest is called until it becomes a session.
constexpr char kBootHostName[] = "snapvm";
constexpr int kMaxImageTokens = 1000;
// Any agent can ask for sizes without end, and each has its own boot.
constexpr size_t kMaxBootsOfImage = 16;

bool NamesToken(const v1::Image& image, const std::string& name) {
  return std::ranges::find(image.tokens(), name) != image.tokens().end();
}

std::string Describe(const v1::Machine& machine) {
  return Cat(FormatSize(machine.memory_bytes()), " of memory, ", FormatSize(machine.disk_bytes()),
             " of disk and ", machine.cpus(), " CPU", machine.cpus() == 1 ? "" : "s");
}

std::string BootKey(const vmm::Vmm& vmm, const records::Image& image, const v1::Machine& machine) {
  const std::string recipe = Cat(machine.memory_bytes(), " ", machine.disk_bytes(), " ",
                                 machine.cpus(), " ", vmm.BootRecipe());
  return snapshot::Key(image.id(), Hex(storage::ObjectId::Of(recipe).bytes()));
}

// Makes room for one more. What no session began from then goes with the next collection.
Status ForgetOldestBoots(Database& db, const records::Image& image,
                         snapshot::Transaction& transaction) {
  std::multimap<int64_t, std::string> by_age;
  RETURN_IF_ERROR(db.catalog().Scan(
      snapshot::kBootedSnapshots, snapshot::Key(image.id(), ""), "",
      [&](std::string_view recipe, const records::Link& link) -> StatusOr<bool> {
        ASSIGN_OR_RETURN(const auto booted, db.catalog().Find(snapshot::kSnapshots, link.id()));
        by_age.emplace(booted ? booted->info().create_time().seconds() : 0, recipe);
        return true;
      }));
  for (; by_age.size() >= kMaxBootsOfImage; by_age.erase(by_age.begin())) {
    transaction.Erase(snapshot::kBootedSnapshots,
                      snapshot::Key(image.id(), by_age.begin()->second));
  }
  return OkStatus();
}

StatusOr<std::string> Boot(Database& db, GuestLauncher& launcher, const records::Image& image,
                           const v1::Machine& machine, const std::string& key) {
  ASSIGN_OR_RETURN(Lease reservation, launcher.ReserveBoot(machine));
  Log(LogLevel::kInfo, "image ", image.info().name(), ": booting with ", Describe(machine));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> guest,
                   launcher.Boot(std::move(reservation), {"", kBootHostName}, machine, image.disk(),
                                 image.system()));
  ASSIGN_OR_RETURN(Capture capture, guest->TakeCapture(Guest::SyncTimeout::kNormal));
  v1::Snapshot& info = *capture.snapshot.mutable_info();
  info.set_cause(v1::Snapshot::BOOT);
  info.set_image(image.info().name());
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(ForgetOldestBoots(db, image, transaction));
  snapshot::PutSnapshot(transaction, capture.snapshot);
  transaction.Put(snapshot::kBootedSnapshots, key, snapshot::LinkTo(info.id()));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  guest->Advance(capture);
  return info.id();
}

}  // namespace

StatusOr<records::Image> FindImage(Database& db, const std::string& name) {
  ASSIGN_OR_RETURN(std::optional<records::Image> image, db.catalog().Find(snapshot::kImages, name));
  if (image) return *std::move(image);
  return Error(v1::IMAGE_NOT_FOUND,
               Cat("there is no image ", Quoted(name),
                   "; 'snapctl image ls' lists them, and 'snapctl image build' makes one"));
}

Status CheckMayStart(const Caller& caller, const v1::Image& image) {
  if (image.snapshot().empty() || caller.is_admin() || NamesToken(image, caller.name())) {
    return OkStatus();
  }
  return Error(v1::NOT_PERMITTED,
               Cat("image ", Quoted(image.name()), " holds a session's memory, and token ",
                   Quoted(caller.name()),
                   " is not among those that may start it; an admin can commit it again, with its "
                   "files alone or with --with-memory --token ",
                   caller.name()));
}

v1::Image DescribeImage(const Caller& caller, v1::Image image) {
  if (caller.role() != v1::ROLE_AGENT) return image;
  if (image.has_machine()) image.set_source("commit");
  const bool named = NamesToken(image, caller.name());
  image.clear_tokens();
  if (named) image.add_tokens(caller.name());
  return image;
}

StatusOr<PinnedImage> PinImage(Database& db, const std::string& name) {
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(records::Image image, FindImage(db, name));
  snapshot::Pin pin = db.volumes().pins().Add(snapshot::RootsOf(image));
  return PinnedImage{std::move(image), std::move(pin)};
}

StatusOr<LockedSnapshot> BootedSnapshot(Database& db, GuestLauncher& launcher,
                                        const records::Image& image, const v1::Machine& machine) {
  const v1::Image& info = image.info();
  if (!info.snapshot().empty()) {
    ASSIGN_OR_RETURN(LockedSnapshot source, LockSnapshot(db, info.snapshot()));
    if (info.machine().SerializeAsString() == machine.SerializeAsString()) return source;
    if (!source.info().disk_synced()) {
      return Error(v1::DISK_NOT_SYNCED,
                   Cat("the disk of image ", Quoted(info.name()),
                       " was not synced, so a boot at another size would lose its latest writes; "
                       "give it ",
                       Describe(info.machine())));
    }
  }
  // Those who come during a boot wait for it, rather than boot too.
  const std::string key = BootKey(launcher.vmm(), image, machine);
  const std::optional<Lease> lock =
      db.locks().LockExclusive({LockKind::kBoot, key}, After(kMaxWait));
  if (!lock)
    return Error(v1::SESSION_BUSY, Cat("image ", Quoted(info.name()), " is still booting"));
  ASSIGN_OR_RETURN(const std::optional<records::Link> link,
                   db.catalog().Find(snapshot::kBootedSnapshots, key));
  if (link) {
    StatusOr<LockedSnapshot> booted = LockSnapshot(db, link->id());
    if (ReasonOf(booted.status()) != v1::SNAPSHOT_NOT_FOUND) return booted;
  }
  StatusOr<std::string> id = Boot(db, launcher, image, machine, key);
  // On rare occasions an emulated machine with several processors stalls as it boots.
  if (ReasonOf(id.status()) == v1::BOOT_FAILED && machine.cpus() > 1 &&
      launcher.vmm().platform().accelerator() == v1::ACCELERATOR_EMULATION) {
    Log(LogLevel::kWarning, "image ", info.name(), ": trying once more: ", id.status().message());
    id = Boot(db, launcher, image, machine, key);
  }
  RETURN_IF_ERROR(id.status());
  return LockSnapshot(db, *id);
}

StatusOr<v1::Image> AddImage(Database& db, v1::Image info, const records::Volume& disk,
                             const records::System& system, const Request& request) {
  *info.mutable_config() = system.config();
  info.set_kernel_release(system.kernel().release());
  info.set_disk_bytes(disk.size_bytes());
  info.set_data_bytes(disk.data_pages() * kPageBytes);
  *info.mutable_create_time() = TimestampNow();

  records::Image image;
  *image.mutable_info() = info;
  image.set_id(snapshot::NewId());
  *image.mutable_disk() = disk;
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(*image.mutable_system(),
                   snapshot::WriteBlob(db.volumes(), system.SerializeAsString()));
  snapshot::Transaction transaction;
  transaction.Put(snapshot::kImages, info.name(), image);
  request.Record(transaction, Made(info.name()));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  Log(LogLevel::kInfo, "image ", info.name(), ": added: ", info.source());
  return info;
}

Status CheckCommit(Database& db, const v1::CommitImageRequest& commit) {
  if (!commit.with_memory() && !commit.tokens().empty()) {
    return Error(v1::INVALID_REQUEST,
                 "tokens are named only for an image with memory; any token can start another");
  }
  if (commit.tokens_size() > kMaxImageTokens) {
    return Error(v1::LIMIT_EXCEEDED, Cat("an image may name at most ", kMaxImageTokens, " tokens"));
  }
  // A name that is still free would give the image to whoever came to have it.
  for (const std::string& name : commit.tokens()) {
    ASSIGN_OR_RETURN(const auto token, db.catalog().Find(kTokens, name));
    if (!token) {
      return Error(v1::TOKEN_NOT_FOUND,
                   Cat("there is no token ", Quoted(name), "; 'snapctl token ls' lists them"));
    }
  }
  return OkStatus();
}

StatusOr<v1::Image> CommitImage(Database& db, HelperLauncher& helpers,
                                const v1::CommitImageRequest& commit,
                                const LockedSnapshot& snapshot, const Request& request,
                                const BuildWatcher& watcher) {
  const v1::Snapshot& source = snapshot.info();
  v1::Image info;
  info.set_name(commit.name());
  info.set_source(source.session_name().empty()
                      ? Cat("snapshot ", source.id())
                      : Cat("session ", source.session_name(), "@", source.step()));
  *info.mutable_machine() = source.machine();
  // The kernel and the defaults of the session's own image. No command adds to them.
  records::System system;
  RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), snapshot.record.system(), system));
  if (commit.with_memory()) {
    info.set_snapshot(source.id());
    const std::set<std::string> tokens(commit.tokens().begin(), commit.tokens().end());
    info.mutable_tokens()->Assign(tokens.begin(), tokens.end());
    return AddImage(db, std::move(info), snapshot.record.disk(), system, request);
  }

  if (!source.disk_synced() && !commit.allow_unsynced()) {
    return Error(v1::DISK_NOT_SYNCED,
                 Cat("the guest had not synced the disk of ", Quoted(commit.ref()),
                     ", so its latest writes may be missing; commit an earlier step, or take it as "
                     "it is with --allow-unsynced"));
  }
  ASSIGN_OR_RETURN(const snapshot::Volume used, snapshot::FromRecord(snapshot.record.disk()));
  const ImageBuilder builder(helpers, db.scratch_directory(), watcher);
  ASSIGN_OR_RETURN(const BuiltDisk built, builder.FromLiveFiles(db.volumes(), used));
  // The files of a full disk need a larger one, since a new file system has room to spare.
  info.mutable_machine()->set_disk_bytes(std::max(source.machine().disk_bytes(), built.size_bytes));
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(const snapshot::Volume disk, builder.Store(db.volumes(), built));
  return AddImage(db, std::move(info), snapshot::ToRecord(disk), system, request);
}

Status DeleteImage(Database& db, const std::string& name, const Request& request) {
  // The lock on a new image's name, so that we cannot remove its successor.
  const std::optional<Lease> lock =
      db.locks().LockExclusive({LockKind::kImageName, name}, Clock::now());
  ASSIGN_OR_RETURN(const records::Image image, FindImage(db, name));
  if (!lock) {
    return Error(v1::SESSION_BUSY,
                 Cat("another call is using image ", Quoted(name), "; try again"));
  }
  snapshot::Transaction transaction;
  transaction.Erase(snapshot::kImages, name);
  transaction.Put(kScrubs, image.id(), snapshot::LinkTo(image.id()));
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kBootedSnapshots, snapshot::Key(image.id(), ""), "",
                                    [&](std::string_view recipe, const records::Link&) {
                                      transaction.Erase(snapshot::kBootedSnapshots,
                                                        snapshot::Key(image.id(), recipe));
                                      return true;
                                    }));
  request.Record(transaction);
  return db.catalog().Commit(transaction);
}

}  // namespace snapvm::server
