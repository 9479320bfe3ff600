// A VMM for unit tests that need a daemon and start no guest.
#pragma once

#include <memory>
#include <string>

#include "vmm/vm.h"

namespace snapvm {

class NoVmm final : public vmm::Vmm {
  const v1::Platform& platform() const override { return v1::Platform::default_instance(); }
  v1::Platform PlatformFor(const v1::Platform& theirs) const override { return theirs; }
  StatusOr<std::unique_ptr<vmm::Vm>> Boot(const vmm::BootSpec&) override { return None(); }
  StatusOr<std::unique_ptr<vmm::Vm>> Restore(const vmm::RestoreSpec&) override { return None(); }
  std::string BootRecipe() const override { return ""; }
  void SaveHints(store::v1::RestoreHints&) override {}
  void Prepare(const store::v1::RestoreHints&) override {}
  static Status None() { return absl::UnimplementedError("no VM runs in this test"); }
};

}  // namespace snapvm
