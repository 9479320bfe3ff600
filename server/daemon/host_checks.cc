#include "server/daemon/host_checks.h"

#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_join.h"
#include "base/process.h"
#include "server/disk/frames.h"
#include "server/evidence/reader/program.h"
#include "server/images/builder/program.h"
#include "storage/store.h"
#include "vmm/host.h"
#include "vmm/jail/jail.h"
#include "vmm/jail/steps.h"
#include "vmm/memory_files.h"

namespace snapvm::server {
namespace {

using v1::HostCheck;

constexpr char kKeepHelpers[] = "keep snapvmd's bin and libexec directories side by side";

void Add(v1::Daemon& report, const char* name, HostCheck::Result result, const std::string& detail,
         const std::string& remedy = "") {
  HostCheck& check = *report.add_checks();
  check.set_name(name);
  check.set_result(result);
  check.set_detail(Printable(detail));
  check.set_remedy(remedy);
}

void Require(v1::Daemon& report, const char* name, const Status& status, const std::string& found,
             const std::string& remedy) {
  if (status.ok()) return Add(report, name, HostCheck::PASSED, found);
  Add(report, name, HostCheck::FAILED, Cat(status.message()), remedy);
}

void CheckAccelerator(Options& options, v1::Daemon& report) {
  constexpr char kRisk[] = "guests are emulated, which is slow and not a security boundary";
  options.vmm.accelerator = v1::ACCELERATOR_EMULATION;
  if (options.accelerator == v1::ACCELERATOR_EMULATION) {
    return Add(report, "kvm", HostCheck::WARNING, kRisk,
               "on a host with KVM, leave out --accel emulation");
  }
  const Status kvm = vmm::ProbeKvm();
  if (kvm.ok()) {
    options.vmm.accelerator = v1::ACCELERATOR_KVM;
    return Add(report, "kvm", HostCheck::PASSED, "/dev/kvm is usable");
  }
  const std::string cause = Cat("KVM is not usable (", kvm.message(), ")");
  const std::string remedy =
      absl::IsPermissionDenied(kvm)
          ? "join the kvm group (sudo adduser $USER kvm) and log in again"
          : "turn on virtualisation in the firmware, or nested virtualisation for this VM";
  if (options.accelerator == v1::ACCELERATOR_KVM) {
    Add(report, "kvm", HostCheck::FAILED, cause, remedy);
  } else if (options.vmm.allow_emulation) {
    Add(report, "kvm", HostCheck::WARNING, Cat(cause, ", so ", kRisk), remedy);
  } else {
    Add(report, "kvm", HostCheck::FAILED, cause,
        Cat(remedy, "; or give snapvmd --allow-emulation, with which ", kRisk));
  }
}

void CheckWriteTracking(Options& options, v1::Daemon& report) {
  constexpr char kName[] = "write-tracking";
  constexpr char kCost[] = "a snapshot stops its guest while it copies the written memory";
  constexpr char kRemedy[] = "run Linux 6.7 or later";
  options.vmm.tracking = vmm::WriteTracking::kCompare;
  if (options.tracking == vmm::WriteTracking::kCompare) {
    return Add(report, kName, HostCheck::WARNING, kCost, "leave out --write-tracking compare");
  }
  const Status protection = vmm::ProbeWriteProtection();
  if (protection.ok() || options.tracking) {
    options.vmm.tracking = vmm::WriteTracking::kProtect;
    return Require(report, kName, protection, "the kernel tracks written pages", kRemedy);
  }
  Add(report, kName, HostCheck::WARNING, Cat(kCost, " (", protection.message(), ")"), kRemedy);
}

struct HelperCheck {
  const char* name;
  const char* file;
  const char* libraries;
  const char* if_sound;
  const char* if_not;
};

constexpr HelperCheck kHelperChecks[] = {
    {"disk-reader", reader::kProgramFile, "libext2fs and libgit2", "snapshots' disks can be read",
     "no disk can be read, so cat, files, diff and replay will fail"},
    {"bundle-reader", bundle_reader::kProgramFile, "libsodium and libzstd",
     "bundles can be imported", "no bundle can be imported"},
    {"image-builder", builder::kProgramFile, "libarchive, libext2fs and libgit2",
     "images can be made", "no image can be built, imported, or committed without memory"}};

// Sessions run without it, so its lack does not stop the daemon.
void CheckHelper(const HelperCheck& check, const std::string& directory, v1::Daemon& report) {
  const StatusOr<std::string> version = RunProgram(
      {.argv = {Cat(directory, "/", check.file), "--version"}}, After(std::chrono::seconds(30)));
  if (version.ok() && *version == Version()) {
    return Add(report, check.name, HostCheck::PASSED, check.if_sound);
  }
  const std::string cause =
      version.ok() ? Cat(check.file, " is of another release") : Cat(version.status().message());
  Add(report, check.name, HostCheck::WARNING, Cat(check.if_not, " (", cause, ")"),
      Cat("install ", check.libraries, ", and ", kKeepHelpers));
}

// One check for the steps that are in force, and one for each that is not.
void CheckJail(const vmm::QemuOptions& options, v1::Daemon& report) {
  const auto obstacles = vmm::jail::FindFailingSteps(options.jail, options.helper_directory);
  if (!obstacles.ok()) return Require(report, "jail", obstacles.status(), "", kKeepHelpers);
  vmm::jail::Options possible = options.jail;
  for (const auto& obstacle : *obstacles) possible.waived.insert(obstacle.first);
  if (const auto steps = StepsInForce(possible); !steps.empty()) {
    Add(report, "jail", HostCheck::PASSED, absl::StrJoin(steps, ", "));
  }
  // Scripts take the list from the end of this.
  const std::string remedy = Cat(geteuid() == 0 ? "mend that" : "run snapvmd as root",
                                 ", or accept a weaker jail with snapvmd --waive ",
                                 absl::StrJoin(StepsWaived(possible), ","));
  for (const vmm::jail::Step& step : vmm::jail::Steps()) {
    const std::string name = Cat("jail:", step.name);
    if (obstacles->contains(step.name)) {
      Add(report, name.c_str(), HostCheck::FAILED, obstacles->at(step.name), remedy);
    } else if (options.jail.waived.contains(step.name)) {
      Add(report, name.c_str(), HostCheck::WARNING,
          Cat("the jail's step '", step.name,
              "' is waived: nothing sees to it that a VM's process ", step.guarantee),
          Cat("take ", step.name, " out of --waive"));
    }
  }
}

}  // namespace

v1::Daemon CheckHost(Options& options) {
  v1::Daemon report;
  report.set_version(std::string(Version()));
  report.set_store_format(storage::kFormatVersion);

  const StatusOr<std::string> qemu = vmm::ProbeQemu(options.vmm.program);
  Require(report, "qemu", qemu.status(), Cat("QEMU ", qemu.value_or("")),
          "install QEMU 7.2 or later (sudo apt-get install qemu-system-x86), or give --qemu");
  CheckAccelerator(options, report);
  const bool fuse_is_closed = access("/dev/fuse", R_OK | W_OK) != 0 && errno == EACCES;
  Require(report, "fuse", vmm::MountFuseDetached().status(), "guest memory can be served on demand",
          fuse_is_closed
              ? "run as root, or have root give /dev/fuse its usual mode, 666"
              : "load the fuse module, and run as root or allow unprivileged user namespaces");
  CheckWriteTracking(options, report);

  options.vmm.helper_directory = ProgramDirectory().value_or(".") + "/../libexec/snapvm";
  Require(report, "agent", vmm::ProbeHelpers(options.vmm.helper_directory),
          "the guest's agent is in place", kKeepHelpers);
  for (const HelperCheck& check : kHelperChecks) {
    CheckHelper(check, options.vmm.helper_directory, report);
  }
  CheckJail(options.vmm, report);
  return report;
}

Status FirstFailure(const v1::Daemon& report) {
  for (const HostCheck& check : report.checks()) {
    if (check.result() != HostCheck::FAILED) continue;
    return absl::FailedPreconditionError(Cat(check.detail(), "; ", check.remedy()));
  }
  return OkStatus();
}

}  // namespace snapvm::server
