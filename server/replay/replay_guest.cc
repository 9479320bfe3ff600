#include "server/replay/replay_guest.h"

#include <utility>
#include <vector>

#include "base/thread.h"
#include "server/access/stored_bytes.h"
#include "server/machine/command_requests.h"
#include "server/net/egress_deps.h"
#include "server/replay/recording.h"
#include "server/replay/scratch_store.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kVolumeCacheBytes = 4 * kMiB;

// Setting the clock wakes whatever waits on it, so it is not done for less.
constexpr std::chrono::milliseconds kMinLag(50);

}  // namespace

StatusOr<std::unique_ptr<ReplayGuest>> ReplayGuest::Start(const ReplayDeps& deps,
                                                          const std::string& tenant, Lease room,
                                                          Identity identity,
                                                          LockedSnapshot snapshot,
                                                          vmm::Cancelled cancelled) {
  ASSIGN_OR_RETURN(std::unique_ptr<storage::Store> store,
                   MakeScratchStore(deps.db.store(), deps.db.scratch_directory()));
  auto copy = std::make_unique<ReplayGuest>(deps, std::move(store), std::move(identity),
                                            std::move(snapshot));
  ASSIGN_OR_RETURN(copy->guest_, deps.launcher.Restore(std::move(room), copy->identity_,
                                                       copy->snapshot_.record, &copy->volumes_));
  copy->clock_set_ = Clock::now();
  net::EgressDeps egress = copy->network_->deps();
  egress.tenant = tenant;
  copy->guest_->network().Open(egress);
  for (const auto& command : copy->guest_->restored_commands()) {
    copy->commands_.emplace_back(*copy->guest_, command->GetState(),
                                 TimeOf(copy->snapshot_.info().create_time()));
  }
  ASSIGN_OR_RETURN(copy->watchdog_, StartThread("replay-watch", [self = copy.get(), tenant,
                                                                 cancelled = std::move(cancelled)] {
                     self->Watch(tenant, cancelled);
                   }));
  return copy;
}

ReplayGuest::ReplayGuest(const ReplayDeps& deps, std::unique_ptr<storage::Store> store,
                         Identity identity, LockedSnapshot snapshot)
    : deps_(deps),
      snapshot_(std::move(snapshot)),
      store_(std::move(store)),
      volumes_(*store_, kVolumeCacheBytes),
      identity_(std::move(identity)) {}

ReplayGuest::~ReplayGuest() {
  if (guest_ != nullptr) guest_->End(absl::CancelledError("the copy is no longer needed"));
}

void ReplayGuest::Watch(const std::string& tenant, const vmm::Cancelled& cancelled) {
  ScratchCharge scratch(deps_.stored_bytes, tenant);
  while (guest_->AwaitEnd(After(vmm::kCancelCheckInterval)).ok()) {
    timed_out_ = Clock::now() >= deadline_.load();
    if (timed_out_ || cancelled()) guest_->End(absl::CancelledError("the copy was stopped"));
    if (const Status room = scratch.Update(guest_->scratch_bytes()); !room.ok()) guest_->End(room);
  }
}

Status ReplayGuest::AdvanceClock(Duration time) {
  if (time - identity_.clock.value_or(time) < Clock::now() - clock_set_ + kMinLag)
    return OkStatus();
  identity_.clock = time;
  clock_set_ = Clock::now();
  std::vector<std::string> running;
  for (const ReplayedCommand& command : Running()) running.push_back(command.id());
  return guest_->Reactivate(identity_, running);
}

ReplayedCommand& ReplayGuest::Run(const v1::Command& original, const v1::CommandSpec& spec,
                                  ReplayedCommand::Sink sink) {
  return commands_.emplace_back(
      *guest_, original,
      RunRequest(original, spec, deps_.tls.certificate(), guest_->agent_version()),
      std::move(sink));
}

std::list<ReplayedCommand>& ReplayGuest::Running() {
  commands_.remove_if(
      [](ReplayedCommand& command) { return command.AwaitEnd(Clock::now()).has_value(); });
  return commands_;
}

}  // namespace snapvm::server
