#include "vmm/qemu/command_line.h"

#include <initializer_list>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "vmm/addresses.h"

namespace snapvm::vmm {
namespace {

void Add(std::vector<std::string>& arguments,
         std::initializer_list<std::pair<const char*, std::string>> options) {
  for (const auto& [option, value] : options) {
    arguments.emplace_back(option);
    arguments.push_back(value);
  }
}

std::string Socket(const char* id, QemuFd fd) { return Cat("socket,id=", id, ",fd=", int{fd}); }

std::string MachineType(const Shape& shape) {
  // Debian's kernel finds the virtio devices through ACPI.
  const std::string machine = "microvm,acpi=on,rtc=on,memory-backend=ram,suppress-vmdesc=on";
  // With a second I/O APIC there are 24 slots for devices in place of 8, which slows QEMU's start.
  if (!shape.kvm) return shape.discards ? machine + ",ioapic2=off" : machine;
  // By default the I/O APIC is QEMU's, and KVM tells it of the end of each interrupt. A stop can
  // come just before it does, and that news is not saved: in a copy of such a snapshot, the device
  // would never interrupt again. The kernel has only one I/O APIC. Linux uses neither PIC nor PIT.
  return machine + ",kernel-irqchip=on,ioapic2=off,pic=off,pit=off";
}

std::vector<std::string> MachineArguments(const Shape& shape) {
  // A guest that panics or reboots ends the process, which is how the daemon learns of it.
  std::vector<std::string> arguments = {"-nodefaults", "-no-user-config", "-no-reboot", "-S"};
  Add(arguments,
      {
          {"-machine", MachineType(shape)},
          {"-accel", shape.kvm ? "kvm" : Cat("tcg,tb-size=", kTranslationCacheBytes / kMiB)},
          // Without `enforce`, a feature that the host lacks would be dropped under a guest that is
          // using it.
          {"-cpu", Cat(shape.cpu_model, ",enforce")},
          {"-smp", Cat(shape.cpus)},
          {"-m", Cat(shape.memory_bytes / kMiB, "M")},
          // Only address space: the shim maps the real memory over it.
          {"-object", Cat("memory-backend-ram,id=ram,reserve=off,size=", shape.memory_bytes)},
          {"-display", "none"},
          {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"},
          {"-global", "migration.send-configuration=off"},
          {"-global", "virtio-mmio.force-legacy=false"},
          {"-chardev", Socket("monitor", kMonitorFd)},
          {"-mon", "chardev=monitor,mode=control"},
          {"-chardev", Socket("console", kConsoleFd)},
          {"-serial", "chardev:console"},
          {"-chardev", Socket("agent", kAgentFd)},
          {"-device", "virtio-serial-device,max_ports=2"},
          {"-device", "virtserialport,chardev=agent,name=snapvm.agent"},
          {"-blockdev",
           Cat("nbd,node-name=disk,discard=unmap,server.type=fd,server.str=", int{kDiskFd})},
          // With no cache to flush, the guest sends no flushes. By default a full host would stop
          // the VM behind the daemon's back.
          {"-device",
           Cat("virtio-blk-device,drive=disk,write-cache=off,config-wce=off,discard=",
               shape.discards ? "on" : "off", ",write-zeroes=off,werror=report,rerror=report")},
      });
  std::string mac;
  for (int i = 0; i < kMacBytes; ++i) mac += Cat(i > 0 ? ":" : "", Hex({kGuestMac + i, 1}));
  Add(arguments,
      {{"-netdev", Cat("dgram,id=net,local.type=fd,local.str=", int{kNetworkFd})},
       // Without a control queue the guest reaches less of QEMU's code.
       {"-device", Cat("virtio-net-device,netdev=net,mac=", mac,
                       ",ctrl_vq=off,ctrl_rx=off,ctrl_rx_extra=off,ctrl_vlan=off,"
                       "ctrl_mac_addr=off,ctrl_guest_offloads=off,guest_announce=off")}});
  return arguments;
}

}  // namespace

std::string PathOf(QemuFd fd) { return Cat("/proc/self/fd/", int{fd}); }

std::vector<std::string> RestoreArguments(const Shape& shape) {
  std::vector<std::string> arguments = MachineArguments(shape);
  Add(arguments, {{"-incoming", "defer"}});
  return arguments;
}

std::vector<std::string> BootArguments(const Shape& shape, uint64_t tsc_khz) {
  // Zeroing pages as they are allocated would write, and so store, each one once more.
  std::string line = "console=ttyS0 quiet panic=-1 reboot=t pci=off init_on_alloc=0";
  // Stacks that shift with each system call differ all over from their last snapshot's.
  line += " randomize_kstack_offset=off";
  // Free pages are found by their descriptors, which this feature would move. So it has no sysctl.
  line += " hugetlb_free_vmemmap=off initcall_blacklist=hugetlb_vmemmap_init";
  if (!shape.kvm) {
    // An emulated guest cannot calibrate its clock. And since QEMU keeps translated code by
    // address, random addresses would have it translate every program anew on each run.
    line += Cat(" tsc_early_khz=", tsc_khz,
                " tsc=reliable no_timer_check norandmaps nokaslr mitigations=off");
  } else if (shape.cpus > 1) {
    // Without a system call, programs on any processor read the first one's kvmclock page. After a
    // stop KVM renews it only when that processor next runs, and their time would then go back.
    line += " no-kvmclock-vsyscall";
  }
  std::vector<std::string> arguments = MachineArguments(shape);
  Add(arguments,
      {{"-kernel", PathOf(kKernelFd)}, {"-initrd", PathOf(kInitramfsFd)}, {"-append", line}});
  return arguments;
}

}  // namespace snapvm::vmm
