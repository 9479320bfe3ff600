// A guest's kernel, and its modules.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "base/units.h"
#include "clients/cli/image/workspace.h"

namespace snapvm::cli {

// The API's limits.
inline constexpr uint64_t kMaxKernelBytes = 128 * kMiB;
inline constexpr uint64_t kMaxModuleBytes = 64 * kMiB;

struct Kernel {
  struct Module {
    std::string name;  // Such as "virtio_blk.ko".
    std::string bytes;
  };

  std::string image;  // A bzImage.
  // Those that it needs to reach its disk and the daemon: not compressed, each after those that it
  // depends on.
  std::vector<Module> modules;
  std::string module_archive;  // See module_archive.h. Empty if it has no modules.
};

// `path` is a bzImage, a kernel package, or a directory with an unpacked one. A bzImage with no
// lib/modules/RELEASE beside it or one directory up is taken to have its drivers built in.
StatusOr<Kernel> LoadKernel(const std::string& path);

// Debian's cloud kernel: from $XDG_CACHE_HOME/snapvm if it was put there in the last 30 days, else
// downloaded. If that fails, an older one from the cache is used, with a remark.
StatusOr<Kernel> DebianKernel();

// Unpacks a kernel package in `workspace`, and loads it.
StatusOr<Kernel> LoadKernelPackage(const Workspace& workspace, const std::string& package);

}  // namespace snapvm::cli
