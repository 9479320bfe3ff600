// Linked with snapvmd's own objects, this makes a daemon whose VMs are fakes.
#include "tests/fake/fake_vmm.h"
#include "vmm/qemu/qemu.h"

namespace snapvm::fake {

// The linker's --wrap sends snapvmd's call of OpenQemu here.
StatusOr<std::unique_ptr<vmm::Vmm>> OpenFake(const vmm::QemuOptions& options) asm(
    "__wrap_" OPEN_QEMU);

StatusOr<std::unique_ptr<vmm::Vmm>> OpenFake(const vmm::QemuOptions& options) {
  return std::make_unique<FakeVmm>(options.accelerator);
}

}  // namespace snapvm::fake
