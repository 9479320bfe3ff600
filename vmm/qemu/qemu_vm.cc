// QemuVm: capturing a running guest, and its end.

#include "vmm/qemu/qemu_vm.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::vmm {
namespace {

constexpr size_t kMaxDeviceStateBytes = 16 * kMiB;
constexpr int kWidePipeBytes = 256 * kKiB;
constexpr std::chrono::milliseconds kWideWriteTime(2);

// Copying this much takes about as long as one more scan.
constexpr uint64_t kPrecopyGoalBytes = 2 * kMiB;
constexpr int kMaxPrecopyRounds = 4;

// The line of `text` from the last `marker` on, or "".
std::string_view LineFrom(std::string_view text, std::string_view marker) {
  const size_t start = text.rfind(marker);
  if (start == std::string_view::npos) return "";
  return text.substr(start, text.find_first_of("\r\n", start) - start);
}

std::string_view Ending(std::string_view text) {
  constexpr size_t kMaxBytes = 400;
  text = ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
  return text.substr(text.size() - std::min(text.size(), kMaxBytes));
}

std::string ExplainEnd(int status, std::string_view errors, std::string_view console) {
  if (status == 128 + SIGBUS) {
    return "a page of the guest's memory could not be read from the store; see the daemon's log";
  }
  if (status > 128) {
    const char* name = sigabbrev_np(status - 128);
    return Cat("the VM's process was killed by SIG", name != nullptr ? name : "RT",
               errors.empty() ? "" : ": ", Printable(Ending(errors)));
  }
  if (status != 0) return Cat("the VM's process failed: ", Printable(Ending(errors)));
  for (const std::string_view marker : {"snapvm-agent: ", "Kernel panic"}) {
    const std::string_view line = LineFrom(console, marker);
    if (!line.empty()) return Cat("the guest stopped: ", Printable(line, 400));
  }
  return Cat("the guest shut down or restarted",
             console.empty() ? "" : "; its console ends: ", Printable(Ending(console)));
}

}  // namespace

QemuVm::~QemuVm() {
  if (jail_) Kill();
  disk_server_.reset();  // Its thread may be using the process.
  remapper_.reset();
  signalling_failed_reads_.reset();
  jail_.reset();
}

void QemuVm::StartRemapper() {
  remap_channel_.emplace(std::move(remap_socket_), memory_address_, host_.timeout);
  remapper_.emplace(
      written_->memory(), memory_file_ ? memory_file_->image : nullptr,
      [this](const RemapOrder& order) { return remap_channel_->Execute(order); },
      PageRemapper::Limits());
}

Status QemuVm::Precopy(const PageSink& sink) {
  touched_.Reset(pid());
  if (written_->tracking() != WriteTracking::kProtect) return OkStatus();
  uint64_t before = std::numeric_limits<uint64_t>::max();
  for (int round = 0; round < kMaxPrecopyRounds; ++round) {
    ASSIGN_OR_RETURN(const uint64_t copied, written_->Copy(sink));
    const bool gaining = copied < before / 2;
    if (copied <= kPrecopyGoalBytes || !gaining) break;
    before = copied;
  }
  return OkStatus();
}

// Stopping the processors is not enough: QEMU's main loop would still move the agent's bytes in and
// out of guest memory, and the queues there would no longer agree with the saved devices. So the
// memory is copied while that loop is inside the one command that stops the guest, saves the
// devices and starts the guest again. It cannot leave the command, because it is writing the device
// state into a pipe that is too small for it, and we do not read until we are done.
StatusOr<std::string> QemuVm::Capture(const PageSink& sink,
                                      const std::function<void()>& while_stopped) {
  // Despite its name this needs no Xen, and it is the only command that leaves out RAM.
  RETURN_IF_ERROR(Abandon(qmp_->Send(
      "xen-save-devices-state",
      {{"filename", std::string(shim::kSaveDevicesPath)}, {"live", false}}, After(host_.timeout))));
  RETURN_IF_ERROR(Abandon(AwaitDevices(After(host_.timeout))));
  if (remap_channel_) return CaptureAndRemap(sink, while_stopped);
  const Status copied = written_->Copy(sink).status();
  if (copied.ok()) while_stopped();
  StatusOr<std::string> devices = DrainDevices(After(host_.timeout));
  RETURN_IF_ERROR(Abandon(devices.status()));
  RETURN_IF_ERROR(copied);
  if (devices->size() <= kPageBytes) {
    return absl::InternalError("QEMU's device state is too short to have held it still");
  }
  return devices;
}

// Only QEMU can remap its memory. So here it is the shim that keeps that loop inside the command,
// once the device state is written, and does as it is asked meanwhile.
StatusOr<std::string> QemuVm::CaptureAndRemap(const PageSink& sink,
                                              const std::function<void()>& while_stopped) {
  StatusOr<std::string> devices = DrainDevices(After(host_.timeout));
  RETURN_IF_ERROR(Abandon(devices.status()));
  RETURN_IF_ERROR(Abandon(remap_channel_->AwaitBlocked()));
  const Status copied = written_->Copy(sink, &*remapper_).status();
  if (copied.ok()) while_stopped();
  RETURN_IF_ERROR(Abandon(remap_channel_->Release()));
  RETURN_IF_ERROR(Abandon(qmp_->AwaitReply(After(host_.timeout)).status()));
  RETURN_IF_ERROR(copied);
  return devices;
}

// Waits for the first bytes of the device state, by which time the guest has stopped.
Status QemuVm::AwaitDevices(Deadline deadline) {
  while (!WaitFor(saved_devices_.get(), POLLIN, After(std::chrono::milliseconds(100))).ok()) {
    const Status reply = qmp_->AwaitReply(Clock::now()).status();
    if (reply.ok()) return absl::InternalError("QEMU saved no device state");
    if (!absl::IsDeadlineExceeded(reply) || Clock::now() > deadline) return reply;
  }
  return OkStatus();
}

// Reads the device state, until QEMU has replied or the shim holds it.
StatusOr<std::string> QemuVm::DrainDevices(Deadline deadline) {
  Deadline written = Clock::now();
  // QEMU writes dozens of small pieces, and in the small pipe it would wait for us after each.
  if (fcntl(saved_devices_.get(), F_SETPIPE_SZ, kWidePipeBytes) > 0) {
    written = After(kWideWriteTime);
    if (remap_channel_)
      WaitFor(remap_channel_->socket(), POLLIN, std::exchange(written, Clock::now())).IgnoreError();
  }
  std::string devices;
  bool complete = false;
  while (devices.size() <= kMaxDeviceStateBytes) {
    char buffer[8 * kPageBytes];
    const size_t got = ReadSome(saved_devices_.get(), buffer, Clock::now()).value_or(0);
    devices.append(buffer, got);
    if (got > 0) continue;
    if (complete) {
      if (fcntl(saved_devices_.get(), F_SETPIPE_SZ, kPageBytes) == kPageBytes) return devices;
      return ErrnoError("shrink a pipe");
    }

    complete = remap_channel_ && WaitFor(remap_channel_->socket(), POLLIN, Clock::now()).ok();
    if (complete) continue;
    const Status reply = qmp_->AwaitReply(written).status();
    complete = reply.ok();
    if (complete && remap_channel_)
      return absl::InternalError("QEMU did not wait for its memory's copy");
    if (complete) continue;
    if (!absl::IsDeadlineExceeded(reply) || Clock::now() > deadline) return reply;
    pollfd entries[] = {{saved_devices_.get(), POLLIN, 0},
                        {qmp_->socket(), POLLIN, 0},
                        {remap_channel_ ? remap_channel_->socket() : -1, POLLIN, 0}};
    poll(entries, std::size(entries), 100);
  }
  return absl::DataLossError("QEMU's device state is too large");
}

// QEMU has the new size already. Resizing to it changes nothing, but interrupts the guest.
Status QemuVm::AnnounceDiskSize() {
  const Qmp::Arguments arguments = {{"node-name", std::string("disk")},
                                    {"size", shape_.disk_bytes}};
  return Abandon(qmp_->Execute("block_resize", arguments, After(host_.timeout)).status());
}

void QemuVm::Kill() { jail_->process().Signal(SIGKILL); }

StatusOr<std::string> QemuVm::WaitForEnd(Deadline deadline) {
  ASSIGN_OR_RETURN(const int status, jail_->process().Wait(deadline));
  if (remapper_) remapper_->FreeBacking();
  const MutexLock lock(end_mutex_);
  if (!disk_failure_.ok()) return std::string(disk_failure_.message());
  const std::vector<std::string>& tails = tails_->Finish();
  return ExplainEnd(status, tails[0], tails[1]);
}

void QemuVm::EndForDisk(const Status& cause) {
  const MutexLock lock(end_mutex_);
  disk_failure_.Update(cause);
  Kill();
}

Status QemuVm::Abandon(const Status& status) {
  if (status.ok()) return status;
  // A process that is failing closes its sockets just before it ends, and knows more than we do.
  const StatusOr<std::string> end = WaitForEnd(After(std::chrono::milliseconds(500)));
  Kill();
  return absl::InternalError(end.ok() ? *end : Cat("the VM is not working: ", status.message()));
}

}  // namespace snapvm::vmm
