// SNAPVM_TEST_HOME is a stopped daemon's home with the image "busybox", SNAPVM_TEST_ACCEL is "kvm"
// or "emulation", and SNAPVM_TEST_TRACKING is "protect" or "compare".
#pragma once

#include <cstdlib>
#include <string>

#include "base/process.h"
#include "tests/support/test_daemon.h"
#include "vmm/jail/jail.h"
#include "vmm/qemu/qemu.h"

namespace snapvm::server {

inline std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  SNAPVM_CHECK(value != nullptr && "run this through tests/e2e/test_fidelity.py");
  return value;
}

inline vmm::QemuOptions QemuOptions() {
  const bool kvm = Setting("SNAPVM_TEST_ACCEL") == "kvm";
  const bool protect = Setting("SNAPVM_TEST_TRACKING") == "protect";
  vmm::QemuOptions options{
      .helper_directory = ProgramDirectory().value() + "/../libexec/snapvm",
      .accelerator = kvm ? v1::ACCELERATOR_KVM : v1::ACCELERATOR_EMULATION,
      .allow_emulation = !kvm,
      .tracking = protect ? vmm::WriteTracking::kProtect : vmm::WriteTracking::kCompare,
      .spares = 0,
      .timeout = std::chrono::minutes(2)};
  const auto obstacles = vmm::jail::FindFailingSteps({}, options.helper_directory).value();
  for (const auto& obstacle : obstacles) options.jail.waived.insert(obstacle.first);
  return options;
}

inline std::unique_ptr<Daemon> OpenHome(std::unique_ptr<vmm::Vmm> vmm) {
  Options options;
  options.hang_timeout = std::chrono::minutes(2);
  return OpenTestDaemon(Setting("SNAPVM_TEST_HOME"), {.vmm = std::move(vmm)}, options).value();
}

}  // namespace snapvm::server
