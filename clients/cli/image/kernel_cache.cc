// The cache is one tar file, replaced whole: the boot modules in order, the bzImage, and the
// archive of all modules, whose presence shows that nothing was cut off.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <thread>

#include "base/text.h"
#include "clients/cli/image/apt.h"
#include "clients/cli/image/kernel.h"
#include "clients/cli/image/tar.h"
#include "clients/cli/output.h"
#include "clients/cli/user_directories.h"

namespace snapvm::cli {
namespace {

constexpr char kImageName[] = "vmlinuz";
constexpr char kModuleArchiveName[] = "modules.tar";
constexpr time_t kMaxAgeSeconds = 30 * 86400;
constexpr auto kMaxLockWait = std::chrono::minutes(5);

StatusOr<std::string> MakeCacheDirectory() {
  ASSIGN_OR_RETURN(std::string directory, UserCacheDirectory());
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(directory)));
  return directory;
}

// Only spares a second download, so a run that cannot have the lock goes on without it.
Fd Lock(const std::string& directory) {
  Fd lock = OpenFile(directory, O_RDONLY | O_DIRECTORY).value_or(Fd());
  const Deadline deadline = After(kMaxLockWait);
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return lock;
}

StatusOr<Kernel> ReadCache(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  TarReader tar(file.get());
  Kernel kernel;
  while (kernel.module_archive.empty()) {
    ASSIGN_OR_RETURN(const bool more, tar.Next());
    if (!more) return absl::DataLossError("it is cut short");
    ASSIGN_OR_RETURN(std::string bytes, tar.ReadContent(kMaxKernelBytes));
    if (tar.path() == kImageName) {
      kernel.image = std::move(bytes);
    } else if (tar.path() == kModuleArchiveName) {
      kernel.module_archive = std::move(bytes);
    } else {
      kernel.modules.push_back({std::string(tar.path()), std::move(bytes)});
    }
  }
  return kernel;
}

Status WriteKernel(const Kernel& kernel, const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, 0644));
  TarWriter tar([&](std::string_view bytes) { return WriteAll(file.get(), bytes); });
  for (const Kernel::Module& module : kernel.modules) {
    RETURN_IF_ERROR(tar.AddFile(module.name, module.bytes));
  }
  RETURN_IF_ERROR(tar.AddFile(kImageName, kernel.image));
  RETURN_IF_ERROR(tar.AddFile(kModuleArchiveName, kernel.module_archive));
  RETURN_IF_ERROR(tar.Finish());
  return fsync(file.get()) == 0 ? OkStatus() : ErrnoError("sync");
}

Status WriteCache(const Kernel& kernel, const std::string& path) {
  const std::string partial = Cat(path, ".", Hex(RandomBytes(8)));
  Status status = WriteKernel(kernel, partial);
  if (status.ok() && rename(partial.c_str(), path.c_str()) != 0) status = ErrnoError("rename");
  if (!status.ok()) unlink(partial.c_str());
  return status;
}

StatusOr<Kernel> Download(const StatusOr<std::string>& cache_path) {
  ASSIGN_OR_RETURN(const auto workspace, Workspace::Create());
  ProgressBar bar;
  bar.Update("Downloading Debian's kernel");
  ASSIGN_OR_RETURN(const std::string package, DownloadKernelPackage(*workspace));
  bar.Update("Preparing the kernel's modules");
  ASSIGN_OR_RETURN(Kernel kernel, LoadKernelPackage(*workspace, package));
  bar.Clear();
  // While the workspace holds signals back, Ctrl-C cannot leave a partial file.
  const Status kept = cache_path.ok() ? WriteCache(kernel, *cache_path) : cache_path.status();
  if (!kept.ok()) PrintNotice(Cat("the kernel was not cached: ", kept.message()));
  return kernel;
}

}  // namespace

StatusOr<Kernel> DebianKernel() {
  const StatusOr<std::string> directory = MakeCacheDirectory();
  if (!directory.ok()) return Download(directory);
  const std::string path = *directory + "/debian-cloud-kernel.tar";
  const Fd lock = Lock(*directory);
  StatusOr<Kernel> cached = ReadCache(path);
  struct stat info {};
  if (cached.ok() && stat(path.c_str(), &info) == 0 &&
      std::time(nullptr) - info.st_mtime < kMaxAgeSeconds) {
    return cached;
  }
  StatusOr<Kernel> fresh = Download(path);
  if (fresh.ok() || !cached.ok()) return fresh;
  PrintNotice(
      Cat("using the cached kernel, as no newer one could be had: ", fresh.status().message()));
  return cached;
}

}  // namespace snapvm::cli
