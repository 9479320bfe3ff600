// Guest: starting, calling and ending.

#include "server/machine/guest.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "proto/times.h"
#include "server/core/host_limits.h"
#include "server/net/gateway.h"
#include "snapshot/roots.h"
#include "storage/upkeep.h"

namespace snapvm::server {
namespace {

using snapshot::Volume;

// How much of the memory that a snapshot copies stays in the daemon's. The rest waits in a scratch
// file.
constexpr uint64_t kMemoryOverlayBytes = 256 * kMiB;

constexpr std::chrono::minutes kMinBootTimeout(3);
constexpr size_t kEntropyBytes = 64;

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

agent::Request ActivateRequest(const Identity& identity, const v1::ImageConfig& defaults) {
  agent::Request request;
  agent::Activate& activate = *request.mutable_activate();
  activate.set_entropy(RandomBytes(kEntropyBytes));
  activate.set_host_name(identity.host_name);
  activate.set_session_id(identity.session_id);
  *activate.mutable_defaults() = defaults;
  const google::protobuf::Duration now =
      ToProto(identity.clock.value_or(std::chrono::system_clock::now().time_since_epoch()));
  activate.mutable_now()->set_seconds(now.seconds());
  activate.mutable_now()->set_nanos(now.nanos());
  return request;
}

snapshot::Roots RootsBesideDisk(records::Snapshot snapshot) {
  snapshot.clear_disk();
  return snapshot::RootsOf(snapshot);
}

// If guests outgrow the host faster than they can be paused, one of them goes and not the daemon.
void OfferToOomKiller(int pid) {
  const StatusOr<Fd> score = OpenFile(Cat("/proc/", pid, "/oom_score_adj"), O_WRONLY);
  if (score.ok()) WriteAll(score->get(), "1000").IgnoreError();
}

Status BootFailed(const Status& cause) {
  Status status = ExplainShortage(cause);
  const v1::ErrorReason reason = ReasonOf(status);
  if (reason != v1::ERROR_REASON_UNSPECIFIED && reason != v1::SESSION_FAILED &&
      reason != v1::GUEST_ERROR) {
    return status;
  }
  return Error(v1::BOOT_FAILED, Cat("the machine did not start: ", status.message()));
}

}  // namespace

Guest::Guest(Context& context, Lease room, const records::Snapshot& start, const Volume& memory,
             const Volume& disk, snapshot::Volumes* disk_volumes)
    : context_(context),
      machine_(start.info().machine()),
      platform_(context.vmm.PlatformFor(start.info().platform())),
      system_(start.system()),
      start_pin_(context.volumes.pins().Add(RootsBesideDisk(start))),
      latest_pin_(context.volumes.pins().Add(snapshot::RootsOf(snapshot::ToRecord(disk)))),
      parent_(start.info().id()),
      memory_(context.volumes, memory, context.scratch_directory, kMemoryOverlayBytes),
      disk_(std::make_shared<GuestDisk>(disk_volumes != nullptr ? *disk_volumes : context.volumes,
                                        disk, context.scratch_directory)),
      telling_commands_(
          disk_->Listen([this](const Status& obstacle) { commands_.SetDiskObstacle(obstacle); })),
      room_(std::move(room)) {}

Guest::~Guest() { disk_->StopWaiting(); }

StatusOr<std::shared_ptr<Guest>> Guest::Boot(Context& context, Lease room, const Identity& identity,
                                             const v1::Machine& machine,
                                             const records::Volume& disk,
                                             const records::Blob& system) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(context.volumes, system, parts));
  vmm::BootSpec spec{.machine = machine};
  ASSIGN_OR_RETURN(spec.kernel, snapshot::ReadBlob(context.volumes, parts.kernel().image()));
  for (const records::Kernel::Module& module : parts.kernel().modules()) {
    ASSIGN_OR_RETURN(std::string content, snapshot::ReadBlob(context.volumes, module.content()));
    spec.modules.push_back({module.name(), std::move(content)});
  }
  ASSIGN_OR_RETURN(Volume volume, snapshot::FromRecord(disk));
  storage::Guard guard = context.volumes.store().TakeGuard();
  ASSIGN_OR_RETURN(volume, context.volumes.Grow(volume, machine.disk_bytes()));

  records::Snapshot start;
  *start.mutable_info()->mutable_machine() = machine;
  *start.mutable_info()->mutable_platform() = context.vmm.platform();
  *start.mutable_system() = system;
  auto guest = std::make_shared<Guest>(context, std::move(room), start,
                                       Volume{.size_bytes = machine.memory_bytes()}, volume);
  guard = nullptr;
  spec.disk = guest->disk_;
  StatusOr<std::unique_ptr<vmm::Vm>> vm = context.vmm.Boot(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), ""));

  // Activate carries the time, so it must not sit in the channel while the kernel boots.
  const Deadline deadline = After(std::max<Duration>(kMinBootTimeout, context.hang_timeout));
  RETURN_IF_ERROR(guest->AwaitAgent(deadline));
  const Status status = guest->Activate(identity, parts.config(), deadline);
  if (!status.ok()) return BootFailed(status);
  return guest;
}

StatusOr<std::shared_ptr<Guest>> Guest::Restore(Context& context, Lease room,
                                                const Identity& identity,
                                                const records::Snapshot& snapshot,
                                                snapshot::Volumes* disk_volumes) {
  ASSIGN_OR_RETURN(std::shared_ptr<Guest> guest,
                   Load(context, std::move(room), snapshot, disk_volumes));
  RETURN_IF_ERROR(guest->GoOnAs(identity));
  return guest;
}

StatusOr<std::shared_ptr<Guest>> Guest::Load(Context& context, Lease room,
                                             const records::Snapshot& snapshot,
                                             snapshot::Volumes* disk_volumes) {
  ASSIGN_OR_RETURN(const Volume memory, snapshot::FromRecord(snapshot.memory()));
  ASSIGN_OR_RETURN(const Volume disk, snapshot::FromRecord(snapshot.disk()));
  auto guest =
      std::make_shared<Guest>(context, std::move(room), snapshot, memory, disk, disk_volumes);
  RETURN_IF_ERROR(guest->commands_.Load(context, snapshot.commands()));
  guest->restored_commands_ = guest->commands_.Running();

  vmm::RestoreSpec spec{.machine = snapshot.info().machine(),
                        .platform = snapshot.info().platform(),
                        .disk = guest->disk_,
                        .memory = std::make_shared<StoredMemory>(
                            context.volumes, memory, snapshot.system().SerializeAsString())};
  ASSIGN_OR_RETURN(spec.devices, snapshot::ReadBlob(context.volumes, snapshot.devices()));
  ASSIGN_OR_RETURN(const std::string network,
                   snapshot::ReadBlob(context.volumes, snapshot.names()));
  StatusOr<std::unique_ptr<vmm::Vm>> vm = context.vmm.Restore(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), network));
  return guest;
}

Status Guest::GoOnAs(const Identity& identity) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(context_.volumes, system_, parts));
  const Status status = Activate(identity, parts.config(), After(context_.hang_timeout));
  return status.ok() ? status : BootFailed(status);
}

Status Guest::Attach(std::unique_ptr<vmm::Vm> vm, std::string_view saved_network) {
  vm_ = std::move(vm);
  OfferToOomKiller(vm_->pid());
  channel_ = vmm::HostChannel::Start(vm_->TakeAgentSocket());
  ASSIGN_OR_RETURN(network_, egress::Gateway::Make(vm_->TakeNetworkSocket(), saved_network));
  return OkStatus();
}

uint64_t Guest::OwnHostBytes() const {
  constexpr std::string_view kField = "RssAnon:";
  const std::string text = ReadFile(Cat("/proc/", vm_->pid(), "/status"), 64 * kKiB).value_or("");
  const size_t at = text.rfind(kField);
  if (at == std::string::npos) return 0;
  return std::strtoull(text.c_str() + at + kField.size(), nullptr, 10) * kKiB;
}

Status Guest::AwaitAgent(Deadline deadline) {
  agent::Request ping;
  ping.mutable_ping();
  const Status status = Call(ping, deadline, [&] { return context_.stopping.load(); }).status();
  if (context_.stopping) return ShuttingDown();
  return status.ok() ? status : BootFailed(status);
}

Status Guest::Activate(const Identity& identity, const v1::ImageConfig& defaults,
                       Deadline deadline) {
  agent::Request request = ActivateRequest(identity, defaults);
  for (const auto& command : restored_commands_) {
    request.mutable_activate()->add_command_ids(command->id());
  }
  return Call(request, deadline).status();
}

Status Guest::Reactivate(const Identity& identity, const std::vector<std::string>& command_ids) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(context_.volumes, system_, parts));
  agent::Request request = ActivateRequest(identity, parts.config());
  for (const std::string& id : command_ids) request.mutable_activate()->add_command_ids(id);
  return Call(request, After(context_.hang_timeout)).status();
}

StatusOr<vmm::AgentCall> Guest::StartCall(const agent::Request& request) {
  return vmm::AgentCall::Start(*channel_, request, After(context_.hang_timeout),
                               [this] { return ExplainLoss(); });
}

StatusOr<agent::Reply> Guest::Call(const agent::Request& request, Deadline deadline,
                                   const vmm::Cancelled& cancelled) {
  ASSIGN_OR_RETURN(vmm::AgentCall call, StartCall(request));
  StatusOr<agent::Reply> reply;
  RETURN_IF_ERROR(UnlessDiskWaits(call, [&] {
    reply = call.Receive(deadline, cancelled);
    return reply.status();
  }));
  return reply;
}

Status Guest::UnlessDiskWaits(vmm::AgentCall& call, const std::function<Status()>& work) {
  Status cause;
  Lease listening = disk_->Listen([&](const Status& obstacle) {
    cause.Update(obstacle);
    if (!obstacle.ok()) call.Close();
  });
  const Status status = work();
  listening.Release();
  return status.ok() || cause.ok() ? status : cause;
}

StatusOr<bool> Guest::Ping() {
  agent::Request request;
  request.mutable_ping();
  ASSIGN_OR_RETURN(vmm::AgentCall call, StartCall(request));
  StatusOr<agent::Reply> reply;
  do {
    reply = call.Receive(After(context_.hang_timeout),
                         [this] { return hurried() || disk_->throttled(); });
    if (absl::IsCancelled(reply.status()) && disk_->throttled()) return true;
    // Time for which we held it still does not count against it.
  } while (absl::IsDeadlineExceeded(reply.status()) &&
           running_since_.load() + context_.hang_timeout > Clock::now());
  RETURN_IF_ERROR(reply.status());
  return reply->workload_running();
}

void Guest::End(const Status& reason) {
  const Lease room = Kill(reason);
  // Its memory is free only when the process has gone.
  vm_->WaitForEnd(After(context_.hang_timeout)).IgnoreError();
}

// Returns its room.
Lease Guest::Kill(const Status& reason) {
  SNAPVM_CHECK(!reason.ok());
  std::unique_lock lock(mutex_);
  if (end_reason_.ok()) end_reason_ = reason;
  const Status first = end_reason_;
  Lease room = std::move(room_);
  changed_.notify_all();
  lock.unlock();

  disk_->StopWaiting();
  network_->Stop();
  vm_->Kill();
  channel_->Close();
  commands_.Close(first);
  return room;
}

Status Guest::AwaitEnd(Deadline deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, stop, deadline, [this] { return !end_reason_.ok(); });
  return end_reason_;
}

Status Guest::AwaitReplacement() {
  RETURN_IF_ERROR(AwaitEnd(After(std::chrono::seconds(10))));
  return Error(v1::SESSION_BUSY, "the session's machine is being replaced; try again");
}

StatusOr<std::string> Guest::WaitForVm(Deadline deadline) {
  StatusOr<std::string> end = vm_->WaitForEnd(deadline);
  if (const std::optional<std::string> breach = channel_->breach(); breach && !end.ok()) {
    return *breach;
  }
  return end;
}

Status Guest::ExplainLoss() {
  RETURN_IF_ERROR(AwaitEnd(Clock::now()));
  const std::string cause =
      WaitForVm(After(std::chrono::seconds(2))).value_or("the connection to the guest was lost");
  // If the guest is a session's, the session is about to end it with a fuller reason.
  RETURN_IF_ERROR(AwaitEnd(After(std::chrono::seconds(1))));
  return Error(v1::SESSION_FAILED, cause);
}

}  // namespace snapvm::server
