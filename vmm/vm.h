// What the daemon asks of a virtual machine monitor. Nothing here belongs to one VMM.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/extent.h"
#include "base/fd.h"
#include "snapvm/v1/machine.pb.h"

namespace snapvm::store::v1 {
class RestoreHints;
}

namespace snapvm::vmm {

// A snapshot's memory, which never changes. Thread-safe.
class MemoryImage {
 public:
  virtual ~MemoryImage() = default;

  // Equal for images of equal content. VMs that start from such images share host memory.
  virtual std::string key() const = 0;
  virtual uint64_t size_bytes() const = 0;

  // Equal for images that are likely to have their kernel and agent at the same addresses. What one
  // guest needs first is fetched ahead for the next.
  virtual std::string family() const = 0;

  // Sorted extents of whole pages, outside which it is all zeros.
  virtual StatusOr<std::vector<Extent>> DataExtents() const = 0;

  // Whether a read may now have to wait for a network.
  virtual bool MayStall() const { return false; }

  // An error ends the VM that asked.
  virtual Status Read(uint64_t offset, std::span<char> buffer) const = 0;
};

// A guest's disk. Calls stay inside its size, and come from one thread at a time.
//
// A guest that was told of an error would give up its data and run on, and the next snapshot would
// keep the loss. So a failure ends the VM instead.
class Disk {
 public:
  virtual ~Disk() = default;
  virtual Status Read(uint64_t offset, std::span<char> buffer) = 0;
  virtual Status Write(uint64_t offset, std::string_view data) = 0;

  // The guest has no more use for these bytes, which may then read as zeros.
  virtual void Discard(Extent /*extent*/) {}
};

struct KernelModule {
  std::string name;
  std::string content;
};

struct BootSpec {
  v1::Machine machine;
  std::shared_ptr<Disk> disk;
  std::string kernel;  // A bzImage.
  std::vector<KernelModule> modules;
};

struct RestoreSpec {
  v1::Machine machine;
  v1::Platform platform;  // The snapshot's.
  std::shared_ptr<Disk> disk;
  std::shared_ptr<const MemoryImage> memory;
  std::string devices;  // From Vm::Capture.
};

// Takes whole pages of a guest's memory, and their offset in it.
using PageSink = std::function<Status(uint64_t offset, std::string_view pages)>;

// A running virtual machine. Destruction ends it. Neither it nor its guest is trusted: what they
// send is bounded, and so is every wait for them.
//
// Kill and WaitForEnd are safe from any thread. The rest is for one thread at a time.
class Vm {
 public:
  virtual ~Vm() = default;

  // The byte pipe to the guest's agent. Once only.
  virtual Fd TakeAgentSocket() = 0;

  // The far end of the guest's network device, and all that the device leads to: a SOCK_SEQPACKET
  // socket that carries one Ethernet frame in each message. Once only.
  virtual Fd TakeNetworkSocket() = 0;

  // Copies what the running guest has written so far, if the host can tell what it writes after
  // that. The next Capture then has less to do, and a shorter pause.
  virtual Status Precopy(const PageSink& sink) = 0;

  // A cheap guess at how much the guest has written since Precopy last began. Any thread may ask.
  virtual uint64_t UncopiedBytes() const { return 0; }

  // Stops the guest and its disk, passes `sink` each page written since it was last passed, calls
  // `while_stopped`, and lets the guest run on, whatever happened. Returns the state of the devices
  // at that instant. If `sink` fails, the pages are passed again next time.
  virtual StatusOr<std::string> Capture(const PageSink& sink,
                                        const std::function<void()>& while_stopped) = 0;

  // For a VM that was restored with a larger disk than its snapshot had: has the guest look again.
  virtual Status AnnounceDiskSize() = 0;

  virtual void Kill() = 0;

  // Once the VM has ended, one printable line on why. DEADLINE_EXCEEDED while it runs.
  virtual StatusOr<std::string> WaitForEnd(Deadline deadline) = 0;

  // The host process that runs it, and where the guest's memory is in that process.
  virtual int pid() const = 0;
  virtual Extent memory_mapping() const = 0;

  // Host memory that this process holds for the guest, and so is not counted as that one's. Safe
  // from any thread.
  virtual uint64_t backing_bytes() const { return 0; }
};

// Starts VMs. It must outlive them; they never outlive this process. Thread-safe.
class Vmm {
 public:
  virtual ~Vmm() = default;

  // What booted VMs run under.
  virtual const v1::Platform& platform() const = 0;

  // What a VM runs under here if it is restored from a snapshot of `theirs`.
  virtual v1::Platform PlatformFor(const v1::Platform& theirs) const = 0;

  // Starts a kernel, with our agent as its init, in memory that is all zeros.
  virtual StatusOr<std::unique_ptr<Vm>> Boot(const BootSpec& spec) = 0;

  // Goes on from a snapshot. SNAPSHOT_INCOMPATIBLE, naming both sides, if this host cannot.
  virtual StatusOr<std::unique_ptr<Vm>> Restore(const RestoreSpec& spec) = 0;

  // The same for two VMMs only if a guest booted by one is as good as a guest booted by the other:
  // it covers the platform and the agent.
  virtual std::string BootRecipe() const = 0;

  // What it has learned about the restores to come, for the next daemon to hand to Prepare. Hints
  // that are stale or wrong cost only time.
  virtual void SaveHints(store::v1::RestoreHints& hints) = 0;
  virtual void Prepare(const store::v1::RestoreHints& hints) = 0;
};

}  // namespace snapvm::vmm
