// QemuVm: from no process to a running guest.

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "vmm/qemu/qemu_vm.h"

namespace snapvm::vmm {
namespace {

// Closes the smallest gaps until at most `limit` extents are left.
std::vector<Extent> Coarsen(std::vector<Extent> extents, size_t limit) {
  for (uint64_t gap = kPageBytes; extents.size() > limit; gap *= 2) {
    extents = JoinExtents(std::move(extents), gap);
  }
  return extents;
}

jail::Limits LimitsFor(const Shape& shape) {
  // The page tables of the process and of KVM, and what QEMU keeps about each page.
  const uint64_t per_page_bytes = shape.memory_bytes / 16;
  const uint64_t own_bytes = 256 * kMiB + 8 * kMiB * shape.cpus;
  // The translation cache has an index. A snapshot's pages count too, but the kernel can drop them.
  const uint64_t translation_bytes = shape.kvm ? 0 : 2 * kTranslationCacheBytes;
  return {.memory_bytes = shape.memory_bytes + per_page_bytes + own_bytes + translation_bytes,
          .cpus = shape.cpus + 1,  // One for the devices.
          .threads = shape.cpus + 32};
}

}  // namespace

StatusOr<std::unique_ptr<QemuVm>> QemuVm::Launch(QemuHost& host, const Shape& shape,
                                                 const BootFiles* boot) {
  auto vm = std::make_unique<QemuVm>(host, shape);
  RETURN_IF_ERROR(vm->Spawn(boot));
  RETURN_IF_ERROR(vm->Abandon(vm->FindMemory()));
  RETURN_IF_ERROR(vm->jail_->EmptyRoot());
  return vm;
}

Status QemuVm::Spawn(const BootFiles* boot) {
  ASSIGN_OR_RETURN(SocketPair shim, MakeSocketPair(SOCK_SEQPACKET));
  ASSIGN_OR_RETURN(SocketPair monitor, MakeSocketPair(SOCK_STREAM));
  ASSIGN_OR_RETURN(SocketPair console, MakeSocketPair(SOCK_STREAM));
  ASSIGN_OR_RETURN(SocketPair agent, MakeSocketPair(SOCK_STREAM));
  ASSIGN_OR_RETURN(SocketPair disk, MakeSocketPair(SOCK_STREAM));
  ASSIGN_OR_RETURN(SocketPair load, MakeSocketPair(SOCK_STREAM));
  // Not a stream, in which QEMU would leave half a frame when it stops the guest. Nor datagrams,
  // which it could address to any socket of the host's.
  ASSIGN_OR_RETURN(SocketPair network, MakeSocketPair(SOCK_SEQPACKET));
  SocketPair remap;
  if (host_.tracking == WriteTracking::kCompare) {
    ASSIGN_OR_RETURN(remap, MakeSocketPair(SOCK_SEQPACKET));
  }
  ASSIGN_OR_RETURN(Pipe save, MakePipe());
  ASSIGN_OR_RETURN(Pipe errors, MakePipe());
  // Capture relies on the device state not fitting into this pipe.
  if (fcntl(save.read.get(), F_SETPIPE_SZ, kPageBytes) != kPageBytes) {
    return ErrnoError("shrink a pipe");
  }

  // The jail's user could not open it.
  Fd kvm;
  if (shape_.kvm) {
    ASSIGN_OR_RETURN(kvm, OpenFile(shim::kKvmPath, O_RDWR));
  }

  jail::Program options{
      .argv = boot != nullptr ? BootArguments(shape_, boot->tsc_khz) : RestoreArguments(shape_),
      // Before version 2.76, GLib has an allocator of its own, which takes more memory.
      .environment = {Cat("LD_PRELOAD=", PathOf(kShimLibraryFd)), "G_SLICE=always-malloc"},
      .fds = std::vector<int>(kQemuFdCount, -1),
      .limits = LimitsFor(shape_)};
  options.argv.insert(options.argv.begin(), host_.program);
  options.fds[STDERR_FILENO] = errors.write.get();
  options.fds[kShimSocketFd] = shim.theirs.get();
  options.fds[kShimLibraryFd] = host_.shim_library.get();
  options.fds[kMonitorFd] = monitor.theirs.get();
  options.fds[kConsoleFd] = console.theirs.get();
  options.fds[kAgentFd] = agent.theirs.get();
  options.fds[kDiskFd] = disk.theirs.get();
  options.fds[kSaveDevicesFd] = save.write.get();
  options.fds[kLoadDevicesFd] = load.theirs.get();
  options.fds[kNetworkFd] = network.theirs.get();
  options.fds[kRemapFd] = remap.theirs.get();
  options.fds[kKvmFd] = kvm.get();
  for (int fd = kFirstStubFd; const Fd& stub : host_.stub_libraries) {
    options.environment[0] += Cat(":", PathOf(static_cast<QemuFd>(fd)));
    options.fds[fd++] = stub.get();
  }
  if (boot != nullptr) {
    options.fds[kKernelFd] = boot->kernel.get();
    options.fds[kInitramfsFd] = boot->initramfs.get();
  }
  ASSIGN_OR_RETURN(jail_, host_.jail_factory->Start(options));

  shim_ = std::move(shim.ours);
  remap_socket_ = std::move(remap.ours);
  agent_ = std::move(agent.ours);
  network_ = std::move(network.ours);
  saved_devices_ = std::move(save.read);
  loaded_devices_ = std::move(load.ours);
  qmp_.emplace(std::move(monitor.ours));
  disk_server_.emplace(std::move(disk.ours), shape_.disk_bytes,
                       [this](const Status& cause) { EndForDisk(cause); });
  std::vector<Fd> outputs;
  outputs.push_back(std::move(errors.read));
  outputs.push_back(std::move(console.ours));
  {
    const MutexLock lock(end_mutex_);
    RETURN_IF_ERROR(tails_.emplace(std::move(outputs)).Start());
  }
  return disk_server_->Start();
}

Status QemuVm::FindMemory() {
  const Deadline deadline = After(host_.timeout);
  RETURN_IF_ERROR(qmp_->Execute("qmp_capabilities", {}, deadline).status());
  // The answer ends with the host address. RAM is one block there, though the guest sees a hole.
  ASSIGN_OR_RETURN(const std::string answer,
                   qmp_->Execute("human-monitor-command",
                                 {{"command-line", std::string("gpa2hva 0")}}, deadline));
  const absl::string_view text = absl::StripAsciiWhitespace(answer);
  if (!absl::SimpleHexAtoi(text.substr(text.rfind(' ') + 1), &memory_address_)) {
    return absl::InternalError(Cat("QEMU did not say where its RAM is: ", Quoted(answer)));
  }
  return OkStatus();
}

Status QemuVm::Boot(std::shared_ptr<Disk> disk) {
  disk_server_->Attach(std::move(disk));
  RETURN_IF_ERROR(FinishJail({}));
  return Abandon(qmp_->Execute("cont", {}, After(host_.timeout)).status());
}

Status QemuVm::Restore(const RestoreSpec& spec) {
  disk_server_->Attach(spec.disk);
  // Zeros are not mapped from the file: a first write to them then costs no trip to the daemon.
  ASSIGN_OR_RETURN(const std::vector<Extent> extents, spec.memory->DataExtents());
  memory_file_ = host_.memory_files->Publish(spec.memory);
  // Or KVM would ask for such a page for ever. And a system call of QEMU's on it would fail, which
  // the guest would see as an error of its disk.
  signalling_failed_reads_ = host_.memory_files->SignalFailedReads(jail_->process());
  RETURN_IF_ERROR(FinishJail(Coarsen(extents, shim::kMaxExtents)));
  if (!extents.empty()) fetching_ahead_ = host_.memory_files->FetchAhead(*memory_file_);
  return Abandon(LoadDevices(spec.devices));
}

Status QemuVm::FinishJail(const std::vector<Extent>& extents) {
  RETURN_IF_ERROR(Abandon(MapMemory(extents)));
  Status confined = jail_->Check();
  if (!confined.ok()) Kill();
  return confined;
}

Status QemuVm::MapMemory(const std::vector<Extent>& extents) {
  const bool protect = host_.tracking == WriteTracking::kProtect;
  shim::Request request{.address = memory_address_,
                        .size_bytes = shape_.memory_bytes,
                        .want_userfaultfd = protect,
                        .extent_count = static_cast<uint32_t>(extents.size())};
  if (memory_file_) memory_file_->name.copy(request.file_name, sizeof request.file_name - 1);
  for (size_t i = 0; i < extents.size(); ++i) {
    request.extents[i] = {extents[i].offset, extents[i].size};
  }
  request.filter_bytes =
      host_.jail_factory->final_filter().copy(request.filter, sizeof request.filter);
  RETURN_IF_ERROR(SendWithFd(shim_.get(), {reinterpret_cast<const char*>(&request), sizeof request},
                             host_.memory_files->directory()));

  const Deadline deadline = After(host_.timeout);
  shim::Reply reply{};
  Fd userfaultfd;
  ASSIGN_OR_RETURN(const size_t got,
                   ReceiveWithFd(shim_.get(), {reinterpret_cast<char*>(&reply), sizeof reply},
                                 userfaultfd, deadline));
  if (reply.error != 0) return ErrnoError(reply.error, "map the guest's memory and close the jail");
  if (got != sizeof reply || userfaultfd.valid() != protect) {
    return absl::InternalError("QEMU did not map the guest's memory");
  }
  // No guest code may run while the process can still reach other snapshots' memory.
  RETURN_IF_ERROR(ReadToEnd(shim_.get(), 0, deadline).status());
  shim_.Reset();

  ASSIGN_OR_RETURN(WrittenPages written,
                   WrittenPages::Track(pid(), memory_mapping(), std::move(userfaultfd)));
  written_.emplace(std::move(written));
  if (!protect) StartRemapper();
  return OkStatus();
}

Status QemuVm::LoadDevices(const std::string& devices) {
  const Deadline deadline = After(host_.timeout);
  // Before the load, this asks that the guest run as soon as it is over.
  RETURN_IF_ERROR(qmp_->Send("cont", {}, deadline));
  RETURN_IF_ERROR(
      qmp_->Send("migrate-incoming", {{"uri", Cat("fd:", int{kLoadDevicesFd})}}, deadline));
  RETURN_IF_ERROR(qmp_->AwaitReply(deadline).status());
  RETURN_IF_ERROR(qmp_->AwaitReply(deadline).status());
  RETURN_IF_ERROR(WriteAll(loaded_devices_.get(), devices, deadline));
  loaded_devices_.Reset();
  return qmp_->AwaitEvent("RESUME", deadline);
}

}  // namespace snapvm::vmm
