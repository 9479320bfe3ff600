#include "server/machine/launcher.h"

#include <algorithm>

#include "snapshot/roots.h"
#include "storage/upkeep.h"

namespace snapvm::server {
namespace {

// For its disk, console, channel, network, backing file and watchdog, and a task of the watchdog's.
constexpr uint64_t kThreadsOfGuest = 7;
constexpr uint64_t kDescriptorsOfGuest = 22;

constexpr std::chrono::minutes kMinBootTimeout(3);

using snapshot::Volume;

class StoredMemory final : public vmm::MemoryImage {
 public:
  StoredMemory(snapshot::Volumes& volumes, const Volume& volume, std::string system)
      : volumes_(volumes), volume_(volume), system_(std::move(system)) {}

  std::string key() const override { return Cat(volume_.root.bytes(), volume_.size_bytes); }
  uint64_t size_bytes() const override { return volume_.size_bytes; }

  std::string family() const override { return Cat(system_, volume_.size_bytes); }

  StatusOr<std::vector<Extent>> DataExtents() const override {
    constexpr int kMegabyteLevel = 2;
    return volumes_.DataExtents(volume_, kMegabyteLevel);
  }

  bool MayStall() const override { return volumes_.store().upkeep().MayFetch(); }

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    using Reuse = snapshot::Volumes::Reuse;
    // The pages that a starting guest needs are scattered.
    const bool sweep = buffer.size() >= 64 * kKiB;
    return volumes_.Read(volume_, offset, buffer, sweep ? Reuse::kUnlikely : Reuse::kLikely);
  }

 private:
  snapshot::Volumes& volumes_;
  const Volume volume_;
  const std::string system_;
};

}  // namespace

StatusOr<std::vector<Lease>> GuestLauncher::Reserve(const std::string& tenant,
                                                    const records::Snapshot& snapshot,
                                                    uint64_t count, uint64_t replaced_bytes) {
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes_, snapshot.commands(), table));
  const uint64_t commands = std::ranges::count(
      table.commands(), v1::Command::RUNNING, [](const auto& each) { return each.info().state(); });
  // The shares come first, since others may be paused to free memory.
  std::vector<Lease> shares;
  for (uint64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(Lease threads, shares_.threads.Take(tenant, kThreadsOfGuest + commands));
    ASSIGN_OR_RETURN(Lease descriptors, shares_.descriptors.Take(tenant, kDescriptorsOfGuest));
    shares.push_back(Both(std::move(threads), std::move(descriptors)));
  }
  ASSIGN_OR_RETURN(
      std::vector<Lease> reservations,
      capacity_.Reserve(count, snapshot.info().machine().memory_bytes(), replaced_bytes));
  for (size_t i = 0; i < count; ++i)
    reservations[i] = Both(std::move(reservations[i]), std::move(shares[i]));
  return reservations;
}

StatusOr<Lease> GuestLauncher::ReserveOne(const std::string& tenant,
                                          const records::Snapshot& snapshot,
                                          uint64_t replaced_bytes) {
  ASSIGN_OR_RETURN(std::vector<Lease> reservations, Reserve(tenant, snapshot, 1, replaced_bytes));
  return std::move(reservations[0]);
}

StatusOr<std::shared_ptr<Guest>> GuestLauncher::Boot(Lease reservation, const Identity& identity,
                                                     const v1::Machine& machine,
                                                     const records::Volume& disk,
                                                     const records::Blob& system) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes_, system, parts));
  vmm::BootSpec spec{.machine = machine};
  ASSIGN_OR_RETURN(spec.kernel, snapshot::ReadBlob(volumes_, parts.kernel().image()));
  for (const records::Kernel::Module& module : parts.kernel().modules()) {
    ASSIGN_OR_RETURN(std::string content, snapshot::ReadBlob(volumes_, module.content()));
    spec.modules.push_back({module.name(), std::move(content)});
  }
  ASSIGN_OR_RETURN(Volume volume, snapshot::FromRecord(disk));
  storage::Guard guard = volumes_.store().TakeGuard();
  ASSIGN_OR_RETURN(volume, volumes_.Grow(volume, machine.disk_bytes()));

  records::Snapshot start;
  *start.mutable_info()->mutable_machine() = machine;
  *start.mutable_info()->mutable_platform() = vmm_.platform();
  *start.mutable_system() = system;
  auto guest = std::make_shared<Guest>(
      volumes_, volumes_, threads_, shutdown_, options_, std::move(reservation), start,
      vmm_.PlatformFor(vmm_.platform()), Volume{.size_bytes = machine.memory_bytes()}, volume);
  guard = nullptr;
  spec.disk = guest->disk_;
  StatusOr<std::unique_ptr<vmm::Vm>> vm = vmm_.Boot(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), ""));

  // Activate carries the time, so it must not sit in the channel while the kernel boots.
  const Deadline deadline = After(std::max<Duration>(kMinBootTimeout, options_.hang_timeout));
  RETURN_IF_ERROR(guest->AwaitAgent(deadline));
  const Status status = guest->Activate(identity, parts.config(), deadline);
  if (!status.ok()) return BootFailed(status);
  return guest;
}

StatusOr<std::shared_ptr<Guest>> GuestLauncher::Restore(Lease reservation, const Identity& identity,
                                                        const records::Snapshot& snapshot,
                                                        snapshot::Volumes* disk_volumes) {
  ASSIGN_OR_RETURN(std::shared_ptr<Guest> guest,
                   Load(std::move(reservation), snapshot, disk_volumes));
  RETURN_IF_ERROR(guest->ActivateAs(identity));
  return guest;
}

StatusOr<std::shared_ptr<Guest>> GuestLauncher::RestoreLarger(Lease reservation,
                                                              const Identity& identity,
                                                              records::Snapshot snapshot,
                                                              uint64_t disk_bytes) {
  ASSIGN_OR_RETURN(Volume disk, snapshot::FromRecord(snapshot.disk()));
  storage::Guard guard = volumes_.store().TakeGuard();
  ASSIGN_OR_RETURN(disk, volumes_.Grow(disk, disk_bytes));
  *snapshot.mutable_disk() = snapshot::ToRecord(disk);
  snapshot.mutable_info()->mutable_machine()->set_disk_bytes(disk_bytes);
  const snapshot::Pin pin = volumes_.pins().Add(snapshot::RootsOf(snapshot.disk()));
  guard = nullptr;
  ASSIGN_OR_RETURN(std::shared_ptr<Guest> guest,
                   Restore(std::move(reservation), identity, snapshot));
  RETURN_IF_ERROR(guest->GrowFileSystem());
  return guest;
}

StatusOr<std::shared_ptr<Guest>> GuestLauncher::Load(Lease reservation,
                                                     const records::Snapshot& snapshot,
                                                     snapshot::Volumes* disk_volumes) {
  ASSIGN_OR_RETURN(const Volume memory, snapshot::FromRecord(snapshot.memory()));
  ASSIGN_OR_RETURN(const Volume disk, snapshot::FromRecord(snapshot.disk()));
  auto guest = std::make_shared<Guest>(
      volumes_, disk_volumes != nullptr ? *disk_volumes : volumes_, threads_, shutdown_, options_,
      std::move(reservation), snapshot, vmm_.PlatformFor(snapshot.info().platform()), memory, disk);
  RETURN_IF_ERROR(guest->commands_.Load(volumes_, options_.output_cap_bytes, snapshot.commands()));
  guest->restored_commands_ = guest->commands_.Running();

  vmm::RestoreSpec spec{.machine = snapshot.info().machine(),
                        .platform = snapshot.info().platform(),
                        .disk = guest->disk_,
                        .memory = std::make_shared<StoredMemory>(
                            volumes_, memory, snapshot.system().SerializeAsString())};
  ASSIGN_OR_RETURN(spec.devices, snapshot::ReadBlob(volumes_, snapshot.devices()));
  ASSIGN_OR_RETURN(const std::string network, snapshot::ReadBlob(volumes_, snapshot.names()));
  StatusOr<std::unique_ptr<vmm::Vm>> vm = vmm_.Restore(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), network));
  return guest;
}

}  // namespace snapvm::server
