#include "server/machine/launcher.h"

#include <algorithm>

namespace snapvm::server {
namespace {

// For its disk, console, channel, network and watchdog, and for a chore.
constexpr uint64_t kThreadsOfGuest = 6;
constexpr uint64_t kDescriptorsOfGuest = 20;

}  // namespace

StatusOr<std::vector<Lease>> ReserveGuests(Context& context, const std::string& tenant,
                                           const records::Snapshot& snapshot, uint64_t count,
                                           uint64_t replaced_bytes) {
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(context.volumes, snapshot.commands(), table));
  const uint64_t commands = std::ranges::count(
      table.commands(), v1::Command::RUNNING, [](const auto& each) { return each.info().state(); });
  // The shares come first, since others may be paused to free memory.
  std::vector<Lease> shares;
  for (uint64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(Lease threads,
                     context.shares.threads.Take(tenant, kThreadsOfGuest + commands));
    ASSIGN_OR_RETURN(Lease descriptors,
                     context.shares.descriptors.Take(tenant, kDescriptorsOfGuest));
    shares.push_back(Both(std::move(threads), std::move(descriptors)));
  }
  ASSIGN_OR_RETURN(
      std::vector<Lease> rooms,
      context.capacity.Reserve(count, snapshot.info().machine().memory_bytes(), replaced_bytes));
  for (size_t i = 0; i < count; ++i) rooms[i] = Both(std::move(rooms[i]), std::move(shares[i]));
  return rooms;
}

StatusOr<Lease> ReserveGuest(Context& context, const std::string& tenant,
                             const records::Snapshot& snapshot, uint64_t replaced_bytes) {
  ASSIGN_OR_RETURN(std::vector<Lease> rooms,
                   ReserveGuests(context, tenant, snapshot, 1, replaced_bytes));
  return std::move(rooms[0]);
}

}  // namespace snapvm::server
