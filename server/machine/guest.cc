// Guest: starting, calling and ending.

#include "server/machine/guest.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "proto/times.h"
#include "server/core/host_limits.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "snapshot/roots.h"
#include "storage/upkeep.h"
#include "vmm/free_pages/tracker.h"

namespace snapvm::server {
namespace {

using snapshot::Volume;

// How much of the memory that a snapshot copies stays in the daemon's. The rest waits in a scratch
// file.
constexpr uint64_t kMemoryOverlayBytes = 256 * kMiB;

// Most of what a program writes is free again when its step ends, so this begins late.
constexpr WriteBehind::Limits kMemoryWriteBehind{
    .start_bytes = 256 * kMiB, .batch_bytes = 32 * kMiB, .max_replaced_bytes = 256 * kMiB};

constexpr size_t kEntropyBytes = 64;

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

}  // namespace

Guest::Guest(snapshot::Volumes& volumes, snapshot::Volumes& disk_volumes, Threads& threads,
             const ShutdownFlag& shutdown, const GuestOptions& options, Lease reservation,
             const records::Snapshot& start, v1::Platform platform, const Volume& memory,
             const Volume& disk)
    : volumes_(volumes),
      threads_(threads),
      shutdown_(shutdown),
      options_(options),
      machine_(start.info().machine()),
      platform_(std::move(platform)),
      system_(start.system()),
      start_pin_(volumes.pins().Add(RootsBesideDisk(start))),
      latest_pin_(volumes.pins().Add(snapshot::RootsOf(snapshot::ToRecord(disk)))),
      parent_(start.info().id()),
      memory_(volumes, memory, options.scratch_directory, kMemoryOverlayBytes),
      free_pages_(std::make_unique<vmm::FreePageTracker>(memory.size_bytes)),
      disk_(std::make_shared<GuestDisk>(disk_volumes, disk, options.scratch_directory)),
      telling_commands_(
          disk_->Listen([this](const Status& stall) { commands_.SetDiskStall(stall); })),
      reservation_(std::move(reservation)),
      memory_write_behind_(memory_, kMemoryWriteBehind, MemorySource()) {}

WriteBehind::Source Guest::MemorySource() {
  return {.pending_bytes = [this] { return vm_->UncopiedBytes(); },
          .fetch =
              [this] {
                return vm_->Precopy([this](uint64_t offset, std::string_view pages) {
                  return TakePages(offset, pages);
                });
              }};
}

Status Guest::TakePages(uint64_t offset, std::string_view pages) {
  free_pages_->NoteWritten({offset, pages.size()});
  return memory_.Write(offset, pages);
}

Guest::~Guest() { disk_->StopWaiting(); }

Status Guest::ActivateAs(const Identity& identity) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes_, system_, parts));
  const Status status = Activate(identity, parts.config(), After(options_.hang_timeout));
  return status.ok() ? status : BootFailed(status);
}

Status Guest::Attach(std::unique_ptr<vmm::Vm> vm, std::string_view saved_network) {
  vm_ = std::move(vm);
  OfferToOomKiller(vm_->pid());
  channel_ = vmm::HostChannel::Start(vm_->TakeAgentSocket());
  ASSIGN_OR_RETURN(network_, net::Gateway::Make(vm_->TakeNetworkSocket(), saved_network));
  return OkStatus();
}

uint64_t Guest::OwnHostBytes() const {
  constexpr std::string_view kField = "RssAnon:";
  const std::string text = ReadFile(Cat("/proc/", vm_->pid(), "/status"), 64 * kKiB).value_or("");
  const size_t at = text.rfind(kField);
  if (at == std::string::npos) return 0;
  return std::strtoull(text.c_str() + at + kField.size(), nullptr, 10) * kKiB +
         vm_->backing_bytes();
}

Status Guest::AwaitAgent(Deadline deadline) {
  agent::Request ping;
  ping.mutable_ping();
  const Status status = Call(ping, deadline, [&] { return shutdown_.is_set(); }).status();
  RETURN_IF_ERROR(shutdown_.Check());
  return status.ok() ? status : BootFailed(status);
}

Status Guest::Activate(const Identity& identity, const v1::ImageConfig& defaults,
                       Deadline deadline) {
  network_->SetHostName(identity.host_name);
  agent::Request request = ActivateRequest(identity, defaults);
  for (const auto& command : restored_commands_) {
    request.mutable_activate()->add_command_ids(command->id());
  }
  ASSIGN_OR_RETURN(const agent::Reply reply, Call(request, deadline));
  free_pages_->SetLayout(reply.page_layout());
  return OkStatus();
}

Status Guest::Reactivate(const Identity& identity, const std::vector<std::string>& command_ids) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes_, system_, parts));
  agent::Request request = ActivateRequest(identity, parts.config());
  for (const std::string& id : command_ids) request.mutable_activate()->add_command_ids(id);
  return Call(request, After(options_.hang_timeout)).status();
}

Status Guest::RunStartCommand(const std::function<Status()>& check) {
  records::System parts;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes_, system_, parts));
  const v1::ImageConfig& config = parts.config();
  if (!StartsAnything(config)) return OkStatus();
  network_->Isolate();
  const Duration timeout = ReadyTimeoutOf(config);
  agent::Request request;
  *request.mutable_start()->mutable_timeout() = ToProto(timeout);
  Status stopped;
  const Status status = Call(request, After(timeout + options_.hang_timeout), [&] {
                          stopped.Update(shutdown_.Check());
                          stopped.Update(check());
                          return !stopped.ok();
                        }).status();
  RETURN_IF_ERROR(stopped);
  return status.ok() ? status : Error(v1::BOOT_FAILED, ToStd(status.message()));
}

Status Guest::GrowFileSystem() {
  RETURN_IF_ERROR(vm_->AnnounceDiskSize());
  agent::Request request;
  request.mutable_grow_disk()->set_size_bytes(machine_.disk_bytes());
  return Call(request, After(kMaxWait)).status();
}

StatusOr<vmm::AgentCall> Guest::StartCall(const agent::Request& request) {
  return vmm::AgentCall::Start(*channel_, request, After(options_.hang_timeout),
                               [this] { return ExplainLoss(); });
}

StatusOr<agent::Reply> Guest::Call(const agent::Request& request, Deadline deadline,
                                   const vmm::Cancelled& cancelled) {
  ASSIGN_OR_RETURN(vmm::AgentCall call, StartCall(request));
  StatusOr<agent::Reply> reply;
  RETURN_IF_ERROR(UnlessDiskStalls(call, [&] {
    reply = call.Receive(deadline, cancelled);
    return reply.status();
  }));
  return reply;
}

Status Guest::UnlessDiskStalls(vmm::AgentCall& call, const std::function<Status()>& work) {
  Status cause;
  Lease listening = disk_->Listen([&](const Status& stall) {
    cause.Update(stall);
    if (!stall.ok()) call.Close();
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
    reply = call.Receive(After(options_.hang_timeout),
                         [this] { return timeouts_shortened() || disk_->throttled(); });
    if (absl::IsCancelled(reply.status()) && disk_->throttled()) return true;
    // Time for which we held it still does not count against it.
  } while (absl::IsDeadlineExceeded(reply.status()) &&
           running_since_.load() + options_.hang_timeout > Clock::now());
  RETURN_IF_ERROR(reply.status());
  return reply->workload_running();
}

void Guest::End(const Status& reason) {
  const Lease reservation = Kill(reason);
  // Its memory is free only when the process has gone.
  vm_->WaitForEnd(After(options_.hang_timeout)).IgnoreError();
}

// Returns its reservation.
Lease Guest::Kill(const Status& reason) {
  SNAPVM_CHECK(!reason.ok());
  MutexLock lock(mutex_);
  if (end_reason_.ok()) end_reason_ = reason;
  const Status first = end_reason_;
  Lease reservation = std::move(reservation_);
  changed_.notify_all();
  lock.unlock();

  disk_->StopWaiting();
  memory_write_behind_.SetEnabled(false);
  network_->Stop();
  vm_->Kill();
  channel_->Close();
  commands_.Close(first);
  return reservation;
}

Status Guest::AwaitEnd(Deadline deadline, const std::stop_token& stop) {
  MutexLock lock(mutex_);
  changed_.wait_until(lock, stop, deadline,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !end_reason_.ok(); });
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

Status BootFailed(const Status& cause) {
  Status status = ExplainShortage(cause);
  const v1::ErrorReason reason = ReasonOf(status);
  if (reason != v1::ERROR_REASON_UNSPECIFIED && reason != v1::SESSION_FAILED &&
      reason != v1::GUEST_ERROR) {
    return status;
  }
  return Error(v1::BOOT_FAILED, Cat("the machine did not start: ", status.message()));
}

}  // namespace snapvm::server
