// The virtual hardware, as QEMU's arguments.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/units.h"
#include "vmm/qemu/shim/protocol.h"

namespace snapvm::vmm {

// A snapshot's device state loads only into the devices that saved it. To change them, add a layout
// and keep building the old one for the snapshots that name it.
inline constexpr uint32_t kEmulationLayout = 1;
// The one I/O APIC is the host kernel's, and there is no PIC or PIT.
inline constexpr uint32_t kKvmLayout = 2;
// Those two, with a disk that takes discards, and one I/O APIC.
inline constexpr uint32_t kEmulationDiscardLayout = 3;
inline constexpr uint32_t kKvmDiscardLayout = 4;

// For the guest's code, once translated, under emulation.
inline constexpr uint64_t kTranslationCacheBytes = 256 * kMiB;

// The path by which QEMU opens one of its descriptors while it starts.
std::string PathOf(QemuFd fd);

// All that must be known to start a QEMU process. Any snapshot of this shape can run in it.
struct Shape {
  uint64_t memory_bytes = 0;
  uint64_t disk_bytes = 0;
  uint32_t cpus = 0;
  bool kvm = false;
  std::string cpu_model;
  bool discards = true;

  bool operator==(const Shape&) const = default;
};

// By default, the layout that guests boot with under this accelerator.
inline uint32_t LayoutFor(bool kvm, bool discards = true) {
  if (discards) return kvm ? kKvmDiscardLayout : kEmulationDiscardLayout;
  return kvm ? kKvmLayout : kEmulationLayout;
}

// Arguments for a machine that waits for a snapshot's device state.
std::vector<std::string> RestoreArguments(const Shape& shape);

// Arguments for a machine that waits to boot. `tsc_khz` is needed without KVM.
std::vector<std::string> BootArguments(const Shape& shape, uint64_t tsc_khz);

}  // namespace snapvm::vmm
