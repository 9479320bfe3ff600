#include "server/replay/replay_guest.h"

#include <utility>
#include <vector>

#include "base/thread.h"
#include "server/net/gateway.h"
#include "server/replay/recording.h"
#include "server/replay/scratch_store.h"
#include "server/session/follower.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kVolumeCacheBytes = 4 * kMiB;

// Setting the clock wakes whatever waits on it, so it is not done for less.
constexpr std::chrono::milliseconds kMinLag(50);

}  // namespace

StatusOr<std::unique_ptr<Copy>> Copy::Start(Context& context, const std::string& tenant, Lease room,
                                            Identity identity, PinnedSnapshot snapshot,
                                            vmm::Cancelled cancelled) {
  ASSIGN_OR_RETURN(std::unique_ptr<storage::Store> store,
                   MakeScratchStore(context.volumes.store(), context.scratch_directory));
  auto copy =
      std::make_unique<Copy>(context, std::move(store), std::move(identity), std::move(snapshot));
  ASSIGN_OR_RETURN(copy->guest_, Guest::Restore(context, std::move(room), copy->identity_,
                                                copy->snapshot_.record, &copy->volumes_));
  copy->clock_set_ = Clock::now();
  egress::Outside outside = copy->tape_->outside();
  outside.tenant = tenant;
  copy->guest_->network().Open(outside);
  for (const auto& command : copy->guest_->restored_commands()) {
    copy->commands_.emplace_back(*copy->guest_, command->TakeMark(),
                                 TimeOf(copy->snapshot_.info().create_time()));
  }
  ASSIGN_OR_RETURN(copy->watchdog_, StartThread("replay-watch", [self = copy.get(), tenant,
                                                                 cancelled = std::move(cancelled)] {
                     self->Watch(tenant, cancelled);
                   }));
  return copy;
}

Copy::Copy(Context& context, std::unique_ptr<storage::Store> store, Identity identity,
           PinnedSnapshot snapshot)
    : context_(context),
      snapshot_(std::move(snapshot)),
      store_(std::move(store)),
      volumes_(*store_, kVolumeCacheBytes),
      identity_(std::move(identity)) {}

Copy::~Copy() {
  if (guest_ != nullptr) guest_->End(absl::CancelledError("the copy is no longer needed"));
}

void Copy::Watch(const std::string& tenant, const vmm::Cancelled& cancelled) {
  ScratchCharge scratch(context_.stored_bytes, tenant);
  while (guest_->AwaitEnd(After(vmm::kCancelCheckInterval)).ok()) {
    timed_out_ = Clock::now() >= deadline_.load();
    if (timed_out_ || cancelled()) guest_->End(absl::CancelledError("the copy was stopped"));
    if (const Status room = scratch.Update(guest_->scratch_bytes()); !room.ok()) guest_->End(room);
  }
}

Status Copy::AdvanceClock(Duration time) {
  if (time - identity_.clock.value_or(time) < Clock::now() - clock_set_ + kMinLag)
    return OkStatus();
  identity_.clock = time;
  clock_set_ = Clock::now();
  std::vector<std::string> running;
  for (const Rerun& command : Running()) running.push_back(command.id());
  return guest_->Reactivate(identity_, running);
}

Rerun& Copy::Run(const v1::Command& original, const v1::CommandSpec& spec, Rerun::Sink sink) {
  return commands_.emplace_back(*guest_, original, RunRequest(context_, original, spec),
                                std::move(sink));
}

std::list<Rerun>& Copy::Running() {
  commands_.remove_if([](Rerun& command) { return command.AwaitEnd(Clock::now()).has_value(); });
  return commands_;
}

}  // namespace snapvm::server
