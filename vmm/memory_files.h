// Memory images as read-only files, served through FUSE. A VMM maps one privately: the kernel then
// fetches only the pages that the guest touches, and keeps one copy for all VMs that map the file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/fd.h"
#include "base/process.h"
#include "vmm/vm.h"
#include "vmm/working_sets.h"

namespace snapvm::vmm {

// The mount is attached to no directory, so nobody else sees it and no crash leaves it behind.
//
// This process must never look up or read these files itself: a thread that waits for its own
// process to answer cannot be killed. It hands directory() and a name to the VMM. Thread-safe.
class MemoryFiles {
 public:
  // A file is served for as long as one of these is held, and for some time after.
  struct File {
    std::string name;
    std::shared_ptr<const MemoryImage> image;
  };

  static StatusOr<std::unique_ptr<MemoryFiles>> Mount();

  // Every process that has one of the files open or mapped must have ended, and what FetchAhead
  // returned must be gone.
  virtual ~MemoryFiles() = default;

  // The mount's root, for openat(2). It cannot be listed.
  virtual int directory() const = 0;

  virtual std::shared_ptr<const File> Publish(std::shared_ptr<const MemoryImage> image) = 0;

  // While the result is held, the file's likely pages are put into the kernel's cache, which spares
  // the guest a wait for each. Another process must have opened and closed it, and have it mapped
  // still: the kernel then has no question for this one.
  virtual std::shared_ptr<const Fd> FetchAhead(const File& file) = 0;

  // What those pages are.
  virtual WorkingSets& working_sets() = 0;

  // While the result is held, `process` gets SIGBUS when one of its threads asks for a page that
  // cannot be read. The kernel sends none if it asked on the thread's behalf, as KVM does.
  virtual std::shared_ptr<const void> SignalFailedReads(const Child& process) = 0;
};

// A FUSE mount that is attached nowhere, and the device on which its requests arrive.
struct DetachedMount {
  Fd device;
  Fd root;
};

// Read-only. A user other than root needs unprivileged user namespaces for it.
StatusOr<DetachedMount> MountFuseDetached();

}  // namespace snapvm::vmm
