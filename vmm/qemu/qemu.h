// QEMU's microvm machine as the daemon's VMM. This is the only header of this directory for others.
#pragma once

#include <memory>
#include <string>

#include "vmm/jail/options.h"
#include "vmm/vm.h"
#include "vmm/written_pages.h"

namespace snapvm::vmm {

// x86-64-v2 with AES: every server processor since about 2011, of either maker, has all of it.
// `arat` is the virtual timer's own, and says that it runs on while the processor sleeps. Without
// it Linux never stops its tick, and an idle guest wakes the host 250 times a second.
inline constexpr char kDefaultCpuModel[] =
    "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+aes,+pclmulqdq,+arat";

struct QemuOptions {
  std::string program = "qemu-system-x86_64";
  // Holds the guest's agent, the jailer, and the library that is preloaded into QEMU.
  std::string helper_directory;
  // What guests boot under.
  v1::Accelerator accelerator = v1::ACCELERATOR_KVM;
  // Whether snapshots that were taken under emulation may run, as they then must, emulated.
  bool allow_emulation = false;
  std::string cpu_model = kDefaultCpuModel;
  WriteTracking tracking = WriteTracking::kCompare;
  size_t spares = 2;
  // For each answer from a QEMU process.
  Duration timeout = std::chrono::seconds(60);
  jail::Options jail;
};

// The version of the program, such as "7.2.19". Fails if it is missing or too old.
StatusOr<std::string> ProbeQemu(const std::string& program);

// OK if the files that we supply are in `helper_directory`.
Status ProbeHelpers(const std::string& helper_directory);

// Starts one VM, without a guest, to see that the options work.
StatusOr<std::unique_ptr<Vmm>> OpenQemu(const QemuOptions& options);

}  // namespace snapvm::vmm
