// One QEMU process.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "vmm/jail/jail.h"
#include "vmm/memory_files.h"
#include "vmm/nbd_server.h"
#include "vmm/output_tails.h"
#include "vmm/page_remapper.h"
#include "vmm/qemu/command_line.h"
#include "vmm/qemu/qmp.h"
#include "vmm/qemu/remap_channel.h"
#include "vmm/touched_memory.h"
#include "vmm/vm.h"
#include "vmm/written_pages.h"

namespace snapvm::vmm {

// What all the QEMU processes of one daemon share.
struct QemuHost {
  std::string program;
  Fd shim_library;
  std::vector<Fd> stub_libraries;
  WriteTracking tracking = WriteTracking::kCompare;
  Duration timeout{};  // For each answer from QEMU.
  std::unique_ptr<MemoryFiles> memory_files;
  std::unique_ptr<jail::JailFactory> jail_factory;
};

// It is launched knowing only its shape, and then given a guest, once, by Boot or Restore.
class QemuVm final : public Vm {
 public:
  struct BootFiles {
    Fd kernel;
    Fd initramfs;
    uint64_t tsc_khz = 0;
  };

  // Returns when QEMU has built the machine. With `boot` it is for Boot, and without for Restore.
  static StatusOr<std::unique_ptr<QemuVm>> Launch(QemuHost& host, const Shape& shape,
                                                  const BootFiles* boot);

  QemuVm(QemuHost& host, Shape shape) : host_(host), shape_(std::move(shape)) {}
  ~QemuVm() override;

  const Shape& shape() const { return shape_; }

  Status Boot(std::shared_ptr<Disk> disk);
  Status Restore(const RestoreSpec& spec);

  // In place of those: does all the setup, with no guest, to see that it works.
  Status DryRun() { return FinishJail({}); }

  Fd TakeAgentSocket() override { return std::move(agent_); }
  Fd TakeNetworkSocket() override { return std::move(network_); }
  Status Precopy(const PageSink& sink) override;
  uint64_t UncopiedBytes() const override { return touched_.Bytes(pid()); }
  StatusOr<std::string> Capture(const PageSink& sink,
                                const std::function<void()>& while_stopped) override;
  Status AnnounceDiskSize() override;
  void Kill() override;
  StatusOr<std::string> WaitForEnd(Deadline deadline) override;
  int pid() const override { return jail_->process().pid(); }
  Extent memory_mapping() const override { return {memory_address_, shape_.memory_bytes}; }
  uint64_t backing_bytes() const override { return remapper_ ? remapper_->backing_bytes() : 0; }

 private:
  Status Spawn(const BootFiles* boot);
  Status FindMemory();
  // Maps the guest's memory, closes the jail and checks it. No guest may run before this.
  Status FinishJail(const std::vector<Extent>& extents);
  Status MapMemory(const std::vector<Extent>& extents);
  Status LoadDevices(const std::string& devices);
  void StartRemapper();
  StatusOr<std::string> CaptureAndRemap(const PageSink& sink,
                                        const std::function<void()>& while_stopped);
  Status AwaitDevices(Deadline deadline);
  StatusOr<std::string> DrainDevices(Deadline deadline);

  void EndForDisk(const Status& cause);

  // For an error after which the process is of no use: ends it, and adds its last output.
  Status Abandon(const Status& status);

  QemuHost& host_;
  const Shape shape_;
  TouchedMemory touched_;
  std::shared_ptr<const MemoryFiles::File> memory_file_;
  std::shared_ptr<const Fd> fetching_ahead_;
  std::shared_ptr<const void> signalling_failed_reads_;
  uint64_t memory_address_ = 0;
  Fd shim_;
  Fd remap_socket_;
  Fd agent_;
  Fd network_;
  Fd saved_devices_;
  Fd loaded_devices_;
  std::optional<Qmp> qmp_;
  std::optional<WrittenPages> written_;
  std::optional<RemapChannel> remap_channel_;  // These two are for WriteTracking::kCompare.
  std::optional<PageRemapper> remapper_;
  std::optional<NbdServer> disk_server_;
  std::unique_ptr<jail::Jail> jail_;

  Mutex end_mutex_;
  Status disk_failure_ ABSL_GUARDED_BY(end_mutex_);
  std::optional<OutputTails> tails_
      ABSL_GUARDED_BY(end_mutex_);  // QEMU's standard error, then the guest's console.
};

}  // namespace snapvm::vmm
