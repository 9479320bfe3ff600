#include "vmm/qemu/qemu.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "snapvm/store/v1/hints.pb.h"
#include "vmm/host.h"
#include "vmm/initramfs.h"
#include "vmm/qemu/qemu_vm.h"
#include "vmm/qemu/spare_pool.h"

namespace snapvm::vmm {
namespace {

constexpr char kVmmName[] = "qemu";
constexpr char kAgentFile[] = "/snapvm-agent";
constexpr char kShimFile[] = "/snapvm-qemu-shim.so";
constexpr const char* kStubFiles[kQemuFdCount - kFirstStubFd] = {
    "/snapvm-qemu-no-capstone4.so", "/snapvm-qemu-no-capstone5.so", "/snapvm-qemu-no-pmem.so"};
constexpr std::pair<int, int> kOldestQemu = {7, 2};

std::string Describe(const v1::Platform& platform) {
  const bool kvm = platform.accelerator() == v1::ACCELERATOR_KVM;
  return Printable(Cat(platform.vmm(), " ", platform.vmm_version(), " under ",
                       kvm ? Cat("KVM on ", platform.cpu_vendor()) : "emulation",
                       " with device layout ", platform.device_layout()));
}

// It becomes part of an argument of QEMU's.
bool IsCpuModel(const std::string& model) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view(",+-=._").find(c) != std::string_view::npos;
  };
  return !model.empty() && model.size() <= 1024 && absl::ascii_isalnum(model[0]) &&
         std::all_of(model.begin(), model.end(), allowed);
}

// A file that a jail's user can read, whatever the original's mode, and that nobody can change.
StatusOr<Fd> CopyForAnyUser(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string content, ReadFile(path, 16 * kMiB));
  ASSIGN_OR_RETURN(Fd copy, MakeMemoryFile("snapvm-shim", content));
  if (fcntl(copy.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
    return ErrnoError("seal a memory file");
  }
  return copy;
}

Shape ShapeOf(const v1::Machine& machine, const v1::Platform& platform) {
  const bool kvm = platform.accelerator() == v1::ACCELERATOR_KVM;
  return {machine.memory_bytes(), machine.disk_bytes(),
          machine.cpus(),         kvm,
          platform.cpu_model(),   platform.device_layout() == LayoutFor(kvm)};
}

class Qemu final : public Vmm {
 public:
  explicit Qemu(const QemuOptions& options)
      : allow_emulation_(options.allow_emulation), spares_(host_, options.spares) {}

  Status Open(const QemuOptions& options) {
    if (!IsCpuModel(options.cpu_model)) {
      return Error(v1::INVALID_REQUEST, Cat(Quoted(options.cpu_model), " is not a CPU model"));
    }
    ASSIGN_OR_RETURN(const std::string version, ProbeQemu(options.program));
    platform_.set_vmm(kVmmName);
    platform_.set_vmm_version(version);
    const bool kvm = options.accelerator == v1::ACCELERATOR_KVM;
    platform_.set_device_layout(LayoutFor(kvm));
    platform_.set_accelerator(options.accelerator);
    platform_.set_cpu_model(options.cpu_model);
    if (kvm) platform_.set_cpu_vendor(CpuVendor());

    // Both are taken now, so that an upgrade does not change them under a running daemon.
    ASSIGN_OR_RETURN(agent_, ReadFile(options.helper_directory + kAgentFile, 256 * kMiB));
    ASSIGN_OR_RETURN(host_.shim_library, CopyForAnyUser(options.helper_directory + kShimFile));
    for (const char* file : kStubFiles) {
      ASSIGN_OR_RETURN(host_.stub_libraries.emplace_back(),
                       CopyForAnyUser(options.helper_directory + file));
    }
    ASSIGN_OR_RETURN(const std::string program, FindProgram(options.program));
    std::error_code error;
    host_.program = std::filesystem::canonical(program, error);
    if (error) return ErrnoError(error.value(), Cat("find ", Quoted(program)));
    ASSIGN_OR_RETURN(host_.jail_factory,
                     jail::JailFactory::Open(options.jail, options.helper_directory));
    ASSIGN_OR_RETURN(host_.memory_files, MemoryFiles::Mount());
    host_.tracking = options.tracking;
    host_.timeout = options.timeout;

    Shape smallest = ShapeOf({}, platform_);
    smallest.memory_bytes = smallest.disk_bytes = 128 * kMiB;
    smallest.cpus = 1;
    StatusOr<std::unique_ptr<QemuVm>> vm = QemuVm::Launch(host_, smallest, nullptr);
    if (absl::IsInternal(vm.status())) {
      // This QEMU may need more of a library than its stub has.
      Log(LogLevel::kInfo,
          "QEMU gets its real libraries, since with stubs: ", vm.status().message());
      host_.stub_libraries.clear();
      vm = QemuVm::Launch(host_, smallest, nullptr);
    }
    if (vm.ok()) return (*vm)->DryRun();
    if (!absl::IsInternal(vm.status())) return vm.status();  // QEMU was not even started.
    return Annotate(vm.status(),
                    Cat("cannot start a VM with the CPU model ", Quoted(options.cpu_model)));
  }

  const v1::Platform& platform() const override { return platform_; }

  v1::Platform PlatformFor(const v1::Platform& theirs) const override {
    v1::Platform ours = theirs;
    ours.set_vmm_version(platform_.vmm_version());
    return ours;
  }

  StatusOr<std::unique_ptr<Vm>> Boot(const BootSpec& spec) override {
    const Shape shape = ShapeOf(spec.machine, platform_);
    QemuVm::BootFiles files{.tsc_khz = shape.kvm ? 0 : MeasureTscKhz()};
    ASSIGN_OR_RETURN(files.kernel, MakeMemoryFile("kernel", spec.kernel));
    ASSIGN_OR_RETURN(files.initramfs,
                     MakeMemoryFile("initramfs", MakeInitramfs(agent_, spec.modules)));
    ASSIGN_OR_RETURN(std::unique_ptr<QemuVm> vm, QemuVm::Launch(host_, shape, &files));
    RETURN_IF_ERROR(vm->Boot(spec.disk));
    PrepareSpareFor(spec.machine, platform_);
    return vm;
  }

  StatusOr<std::unique_ptr<Vm>> Restore(const RestoreSpec& spec) override {
    if (const char* obstacle = WhyIncompatible(spec.platform)) {
      return Incompatible(spec.platform, obstacle);
    }
    const Shape shape = ShapeOf(spec.machine, spec.platform);
    StatusOr<std::unique_ptr<QemuVm>> vm = spares_.Take(shape);
    const Status status = vm.ok() ? (*vm)->Restore(spec) : vm.status();
    if (status.ok()) {
      PrepareSpareFor(spec.machine, spec.platform);
      return *std::move(vm);
    }
    // The microvm machine has no versions, so only trying tells whether another QEMU's state loads.
    const bool foreign = spec.platform.vmm_version() != platform_.vmm_version() ||
                         spec.platform.cpu_model() != platform_.cpu_model();
    if (!foreign || !absl::IsInternal(status)) return status;
    return Incompatible(spec.platform, Cat("with the CPU model ", Quoted(spec.platform.cpu_model()),
                                           ", ", status.message()));
  }

  std::string BootRecipe() const override {
    return Cat(Describe(platform_), " ", platform_.cpu_model(), " ",
               absl::Hex(XXH3_64bits(agent_.data(), agent_.size())));
  }

  void SaveHints(store::v1::RestoreHints& hints) override {
    const MutexLock lock(mutex_);
    hints = latest_;
    host_.memory_files->working_sets().Save(hints);
  }

  void Prepare(const store::v1::RestoreHints& hints) override {
    host_.memory_files->working_sets().Load(hints);
    if (WhyIncompatible(hints.platform()) == nullptr)
      PrepareSpareFor(hints.machine(), hints.platform());
  }

 private:
  // The next guest is likely to be of the same shape as the last.
  void PrepareSpareFor(const v1::Machine& machine, const v1::Platform& platform) {
    spares_.Replenish(ShapeOf(machine, platform));
    const MutexLock lock(mutex_);
    *latest_.mutable_machine() = machine;
    *latest_.mutable_platform() = platform;
  }

  // Why a snapshot cannot run here, or null if it may.
  const char* WhyIncompatible(const v1::Platform& theirs) const {
    if (theirs.vmm() != kVmmName) return "the VMMs differ";
    const Shape shape = ShapeOf({}, theirs);
    if (theirs.device_layout() != LayoutFor(shape.kvm, shape.discards)) return "the devices differ";
    if (!IsCpuModel(theirs.cpu_model())) return "its CPU model is malformed";
    if (theirs.accelerator() == v1::ACCELERATOR_EMULATION) {
      return allow_emulation_ ? nullptr : "it needs --allow-emulation";
    }
    if (theirs.accelerator() != platform_.accelerator()) return "it needs KVM";
    // A kernel picks its system call and hypercall instructions by the maker, once, at boot.
    return theirs.cpu_vendor() == platform_.cpu_vendor() ? nullptr
                                                         : "the processors' makers differ";
  }

  Status Incompatible(const v1::Platform& theirs, std::string_view obstacle) const {
    return Error(v1::SNAPSHOT_INCOMPATIBLE,
                 Cat("the snapshot was taken by ", Describe(theirs), ", and this daemon runs ",
                     Describe(platform_), ": ", obstacle, "; a cold resume boots its disk"));
  }

  const bool allow_emulation_;
  v1::Platform platform_;
  std::string agent_;
  QemuHost host_;
  SparePool spares_;

  Mutex mutex_;
  store::v1::RestoreHints latest_ ABSL_GUARDED_BY(mutex_);  // Without working sets.
};

}  // namespace

StatusOr<std::string> ProbeQemu(const std::string& program) {
  ASSIGN_OR_RETURN(const std::string banner,
                   RunProgram({.argv = {program, "--version"}}, After(std::chrono::seconds(30))));
  constexpr std::string_view kPrefix = "QEMU emulator version ";
  const std::string rest = banner.starts_with(kPrefix) ? banner.substr(kPrefix.size()) : "";
  const std::string version = rest.substr(0, rest.find_first_not_of("0123456789."));
  std::pair<int, int> number;
  if (std::sscanf(version.c_str(), "%4d.%4d", &number.first, &number.second) != 2) {
    return absl::FailedPreconditionError(Cat(Quoted(program), " is not QEMU"));
  }
  if (number < kOldestQemu) {
    return absl::FailedPreconditionError(
        Cat("QEMU ", version, " is older than ", kOldestQemu.first, ".", kOldestQemu.second));
  }
  return version;
}

Status ProbeHelpers(const std::string& helper_directory) {
  RETURN_IF_ERROR(OpenFile(helper_directory + kAgentFile, O_RDONLY).status());
  for (const char* file : kStubFiles) {
    RETURN_IF_ERROR(OpenFile(helper_directory + file, O_RDONLY).status());
  }
  return OpenFile(helper_directory + kShimFile, O_RDONLY).status();
}

StatusOr<std::unique_ptr<Vmm>> OpenQemu(const QemuOptions& options) {
  auto qemu = std::make_unique<Qemu>(options);
  RETURN_IF_ERROR(qemu->Open(options));
  return qemu;
}

}  // namespace snapvm::vmm
