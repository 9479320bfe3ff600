// Reserves room for guests on the host, and starts them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/core/lease.h"
#include "server/core/shares.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/machine/capacity.h"
#include "server/machine/guest.h"
#include "server/records/tables.h"

namespace snapvm::server {

// Thread-safe. It must outlive its guests.
class GuestLauncher {
 public:
  GuestLauncher(snapshot::Volumes& volumes, vmm::Vmm& vmm, Capacity& capacity, Shares& shares,
                Threads& threads, const ShutdownFlag& shutdown, GuestOptions options)
      : volumes_(volumes),
        vmm_(vmm),
        capacity_(capacity),
        shares_(shares),
        threads_(threads),
        shutdown_(shutdown),
        options_(std::move(options)) {}

  const GuestOptions& options() const { return options_; }
  const vmm::Vmm& vmm() const { return vmm_; }

  // For each of `count` guests that go on from `snapshot`: the host's memory, as Capacity::Reserve,
  // and the tenant's share of the threads and descriptors that it and its commands will need.
  StatusOr<std::vector<Lease>> Reserve(const std::string& tenant, const records::Snapshot& snapshot,
                                       uint64_t count, uint64_t replaced_bytes = 0);
  StatusOr<Lease> ReserveOne(const std::string& tenant, const records::Snapshot& snapshot,
                             uint64_t replaced_bytes = 0);

  // For an image's first boot, which is no tenant's.
  StatusOr<Lease> ReserveBoot(const v1::Machine& machine) {
    return capacity_.ReserveOne(machine.memory_bytes());
  }

  // These two return an activated guest, which keeps `reservation` until it ends. `disk_volumes` is
  // for Guest::SaveDisk, and must outlive it.
  StatusOr<std::shared_ptr<Guest>> Boot(Lease reservation, const Identity& identity,
                                        const v1::Machine& machine, const records::Volume& disk,
                                        const records::Blob& system);
  StatusOr<std::shared_ptr<Guest>> Restore(Lease reservation, const Identity& identity,
                                           const records::Snapshot& snapshot,
                                           snapshot::Volumes* disk_volumes = nullptr);

  // The same, with the disk and its file system grown to `disk_bytes`.
  StatusOr<std::shared_ptr<Guest>> RestoreLarger(Lease reservation, const Identity& identity,
                                                 records::Snapshot snapshot, uint64_t disk_bytes);

  // The first half of Restore. The VM runs, and its processes stay frozen until Guest::ActivateAs.
  StatusOr<std::shared_ptr<Guest>> Load(Lease reservation, const records::Snapshot& snapshot,
                                        snapshot::Volumes* disk_volumes = nullptr);

 private:
  snapshot::Volumes& volumes_;
  vmm::Vmm& vmm_;
  Capacity& capacity_;
  Shares& shares_;
  Threads& threads_;
  const ShutdownFlag& shutdown_;
  const GuestOptions options_;
};

}  // namespace snapvm::server
