#include "server/images/boots.h"

#include <map>
#include <optional>

#include "base/log.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/machine/guest.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

// Any agent can ask for sizes without end, and each has its own boot.
constexpr size_t kMaxBootsOfImage = 16;

std::string Describe(const v1::Machine& machine) {
  return Cat(FormatSize(machine.memory_bytes()), " of memory, ", FormatSize(machine.disk_bytes()),
             " of disk and ", machine.cpus(), " CPU", machine.cpus() == 1 ? "" : "s");
}

// What the keys of the boots that `requester` may use begin with.
std::string BootPrefix(const records::Image& image, const BootRequester& requester) {
  const std::string prefix = snapshot::Key(image.id(), "");
  return StartsAnything(image.info().config()) ? snapshot::Key(prefix + requester.name, "")
                                               : prefix;
}

std::string BootRecipe(const vmm::Vmm& vmm, const v1::Machine& machine) {
  const std::string recipe = Cat(machine.memory_bytes(), " ", machine.disk_bytes(), " ",
                                 machine.cpus(), " ", vmm.BootRecipe());
  return Hex(storage::ObjectId::Of(recipe).bytes());
}

// Makes room for one more. What no session began from then goes with the next collection.
Status ForgetOldestBoots(Database& db, const std::string& prefix,
                         snapshot::Transaction& transaction) {
  std::multimap<int64_t, std::string> by_age;
  RETURN_IF_ERROR(db.catalog().Scan(
      snapshot::kBootedSnapshots, prefix, "",
      [&](std::string_view recipe, const records::Link& link) -> StatusOr<bool> {
        ASSIGN_OR_RETURN(const auto booted, db.catalog().Find(snapshot::kSnapshots, link.id()));
        by_age.emplace(booted ? booted->info().create_time().seconds() : 0, recipe);
        return true;
      }));
  for (; by_age.size() >= kMaxBootsOfImage; by_age.erase(by_age.begin())) {
    transaction.Erase(snapshot::kBootedSnapshots, prefix + by_age.begin()->second);
  }
  return OkStatus();
}

StatusOr<Capture> Boot(GuestLauncher& launcher, const records::Image& image,
                       const v1::Machine& machine, const BootRequester& requester) {
  const std::string& name = image.info().name();
  const auto boot = [&]() -> StatusOr<std::shared_ptr<Guest>> {
    ASSIGN_OR_RETURN(Lease reservation, launcher.ReserveBoot(machine));
    Log(LogLevel::kInfo, "image ", name, ": booting with ", Describe(machine));
    return launcher.Boot(std::move(reservation), {"", net::kBootHostName}, machine, image.disk(),
                         image.system());
  };
  StatusOr<std::shared_ptr<Guest>> booted = boot();
  // On rare occasions an emulated machine with several processors stalls as it boots.
  if (ReasonOf(booted.status()) == v1::BOOT_FAILED && machine.cpus() > 1 &&
      launcher.vmm().platform().accelerator() == v1::ACCELERATOR_EMULATION) {
    Log(LogLevel::kWarning, "image ", name, ": trying once more: ", booted.status().message());
    booted = boot();
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> guest, std::move(booted));
  const auto check = [&] { return requester.check(guest->scratch_bytes()); };
  RETURN_IF_ERROR(Annotate(guest->RunStartCommand(check), Cat("image ", Quoted(name))));
  // A tenant chooses the pages of its own images.
  if (name.find('/') != std::string::npos) guest->CountPagesAlone();
  return guest->TakeCapture(Guest::SyncTimeout::kNormal);
}

// For an image with memory whose settings are not those of its snapshot.
Capture WithSettingsOf(const records::Image& image, const records::Snapshot& source) {
  Capture copy{.snapshot = source};
  *copy.snapshot.mutable_system() = image.system();
  v1::Snapshot& info = *copy.snapshot.mutable_info() = {};
  info.set_id(snapshot::NewId());
  *info.mutable_machine() = source.info().machine();
  *info.mutable_platform() = source.info().platform();
  *info.mutable_create_time() = source.info().create_time();
  info.set_disk_synced(source.info().disk_synced());
  return copy;
}

}  // namespace

StatusOr<LockedSnapshot> BootedSnapshot(Database& db, GuestLauncher& launcher,
                                        const records::Image& image, const v1::Machine& machine,
                                        const BootRequester& requester) {
  const v1::Image& info = image.info();
  const bool has_memory =
      !info.snapshot().empty() && info.machine().SerializeAsString() == machine.SerializeAsString();
  if (!info.snapshot().empty()) {
    ASSIGN_OR_RETURN(LockedSnapshot source, LockSnapshot(db, info.snapshot()));
    if (has_memory &&
        source.record.system().SerializeAsString() == image.system().SerializeAsString()) {
      return source;
    }
    if (!has_memory && !source.info().disk_synced()) {
      return Error(v1::DISK_NOT_SYNCED,
                   Cat("the disk of image ", Quoted(info.name()),
                       " was not synced, so a boot at another size would lose its latest writes; "
                       "give it ",
                       Describe(info.machine())));
    }
  }
  // Those who come during a boot wait for it, rather than boot too.
  const std::string prefix = BootPrefix(image, requester);
  const std::string key = prefix + BootRecipe(launcher.vmm(), machine);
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
  LockedSnapshot source;
  Capture capture;
  if (has_memory) {
    ASSIGN_OR_RETURN(source, LockSnapshot(db, info.snapshot()));
    capture = WithSettingsOf(image, source.record);
  } else {
    ASSIGN_OR_RETURN(capture, Boot(launcher, image, machine, requester));
  }
  v1::Snapshot& booted = *capture.snapshot.mutable_info();
  booted.set_cause(v1::Snapshot::BOOT);
  booted.set_image(info.name());
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(ForgetOldestBoots(db, prefix, transaction));
  snapshot::PutSnapshot(transaction, capture.snapshot);
  transaction.Put(snapshot::kBootedSnapshots, key, snapshot::LinkTo(booted.id()));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  return LockSnapshot(db, booted.id());
}

}  // namespace snapvm::server
