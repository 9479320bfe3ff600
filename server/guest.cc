// Guest: starting, calling and ending.

#include "server/guest.h"

#include <algorithm>

#include "proto/times.h"
#include "server/egress/gateway.h"

namespace snapvm::server {
namespace {

using snapshot::Volume;

// How much of what a guest writes between two snapshots stays in the daemon's memory. The rest
// waits in a scratch file. Memory is held only during a snapshot, and the disk all the time.
constexpr uint64_t kMemoryOverlayBytes = 256 * kMiB;
constexpr uint64_t kDiskOverlayBytes = 8 * kMiB;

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

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    return volumes_.Read(volume_, offset, buffer);
  }

 private:
  snapshot::Volumes& volumes_;
  const Volume volume_;
  const std::string system_;
};

class LiveDisk final : public vmm::Disk {
 public:
  explicit LiveDisk(std::shared_ptr<snapshot::LiveVolume> volume) : volume_(std::move(volume)) {}

  Status Read(uint64_t offset, std::span<char> buffer) override {
    return volume_->Read(offset, buffer);
  }
  Status Write(uint64_t offset, std::string_view data) override {
    return volume_->Write(offset, data);
  }

 private:
  const std::shared_ptr<snapshot::LiveVolume> volume_;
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

Status BootFailed(const Status& status) {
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
      parent_(start.info().id()),
      memory_(context.volumes, memory, context.scratch_directory, kMemoryOverlayBytes),
      disk_(std::make_shared<snapshot::LiveVolume>(
          disk_volumes != nullptr ? *disk_volumes : context.volumes, disk,
          context.scratch_directory, kDiskOverlayBytes)),
      room_(std::move(room)) {}

Guest::~Guest() = default;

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
  ASSIGN_OR_RETURN(volume, context.volumes.Grow(volume, machine.disk_bytes()));

  records::Snapshot start;
  *start.mutable_info()->mutable_machine() = machine;
  *start.mutable_info()->mutable_platform() = context.vmm.platform();
  *start.mutable_system() = system;
  auto guest = std::make_shared<Guest>(context, std::move(room), start,
                                       Volume{.size_bytes = machine.memory_bytes()}, volume);
  spec.disk = std::make_shared<LiveDisk>(guest->disk_);
  StatusOr<std::unique_ptr<vmm::Vm>> vm = context.vmm.Boot(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), ""));

  // Activate carries the time, so it must not sit in the channel while the kernel boots.
  agent::Request ping;
  ping.mutable_ping();
  const Deadline deadline = After(std::max<Duration>(kMinBootTimeout, context.hang_timeout));
  Status status = guest->Call(ping, deadline, [&] { return context.stopping.load(); }).status();
  if (context.stopping) return ShuttingDown();
  if (status.ok()) status = guest->Activate(identity, parts.config(), deadline);
  if (!status.ok()) return BootFailed(status);
  return guest;
}

StatusOr<std::shared_ptr<Guest>> Guest::Restore(Context& context, Lease room,
                                                const Identity& identity,
                                                const records::Snapshot& snapshot,
                                                snapshot::Volumes* disk_volumes) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(context.volumes, snapshot.system(), parts));
  ASSIGN_OR_RETURN(const Volume memory, snapshot::FromRecord(snapshot.memory()));
  ASSIGN_OR_RETURN(const Volume disk, snapshot::FromRecord(snapshot.disk()));
  auto guest =
      std::make_shared<Guest>(context, std::move(room), snapshot, memory, disk, disk_volumes);
  RETURN_IF_ERROR(guest->commands_.Load(context, snapshot.commands()));
  guest->restored_commands_ = guest->commands_.Running();

  vmm::RestoreSpec spec{.machine = snapshot.info().machine(),
                        .platform = snapshot.info().platform(),
                        .disk = std::make_shared<LiveDisk>(guest->disk_),
                        .memory = std::make_shared<StoredMemory>(
                            context.volumes, memory, snapshot.system().SerializeAsString())};
  ASSIGN_OR_RETURN(spec.devices, snapshot::ReadBlob(context.volumes, snapshot.devices()));
  ASSIGN_OR_RETURN(const std::string network,
                   snapshot::ReadBlob(context.volumes, snapshot.names()));
  StatusOr<std::unique_ptr<vmm::Vm>> vm = context.vmm.Restore(spec);
  if (!vm.ok()) return BootFailed(vm.status());
  RETURN_IF_ERROR(guest->Attach(*std::move(vm), network));
  const Status status = guest->Activate(identity, parts.config(), After(context.hang_timeout));
  if (!status.ok()) return BootFailed(status);
  return guest;
}

Status Guest::Attach(std::unique_ptr<vmm::Vm> vm, std::string_view saved_network) {
  vm_ = std::move(vm);
  channel_ = vmm::HostChannel::Start(vm_->TakeAgentSocket());
  ASSIGN_OR_RETURN(network_, egress::Gateway::Make(vm_->TakeNetworkSocket(), saved_network));
  return OkStatus();
}

void Guest::CloseNetwork() { network_->RefuseAll(); }

v1::NetworkUse Guest::RefusedByClosedNetwork() { return network_->Refused(); }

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
  return call.Receive(deadline, cancelled);
}

StatusOr<bool> Guest::Ping() {
  agent::Request request;
  request.mutable_ping();
  ASSIGN_OR_RETURN(vmm::AgentCall call, StartCall(request));
  StatusOr<agent::Reply> reply;
  do {
    reply = call.Receive(After(context_.hang_timeout));
    // Time for which we held it still does not count against it.
  } while (absl::IsDeadlineExceeded(reply.status()) &&
           running_since_.load() + context_.hang_timeout > Clock::now());
  RETURN_IF_ERROR(reply.status());
  return reply->workload_running();
}

void Guest::End(const Status& reason) {
  SNAPVM_CHECK(!reason.ok());
  std::unique_lock lock(mutex_);
  if (end_reason_.ok()) end_reason_ = reason;
  const Status first = end_reason_;
  const Lease room = std::move(room_);
  changed_.notify_all();
  lock.unlock();

  network_->Stop();
  vm_->Kill();
  channel_->Close();
  commands_.Close(first);
  // Its memory is free, and its room can be given back, only when the process has gone.
  vm_->WaitForEnd(After(context_.hang_timeout)).IgnoreError();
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

Status Guest::ExplainLoss() {
  RETURN_IF_ERROR(AwaitEnd(Clock::now()));
  const std::string cause = vm_->WaitForEnd(After(std::chrono::seconds(2)))
                                .value_or("the guest's agent broke the protocol");
  // If the guest is a session's, the session is about to end it with a fuller reason.
  RETURN_IF_ERROR(AwaitEnd(After(std::chrono::seconds(1))));
  return Error(v1::SESSION_FAILED, cause);
}

}  // namespace snapvm::server
