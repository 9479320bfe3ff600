// Linked with snapvmd's own objects, this makes a daemon whose store gets no Linux: a hollow one.
//
// Its guests are real. They boot the kernel in the directory $HOLLOW_KERNEL, whatever their image
// has. Their memory stays in this process, and each snapshot gets one page in its place, which says
// so. So the store is whole, but only the process that took a snapshot can restore it.

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>

#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/qemu/qemu.h"

namespace snapvm::vmm {

// The linker's --wrap sends snapvmd's call of OpenQemu to the second of these.
StatusOr<std::unique_ptr<Vmm>> OpenRealQemu(const QemuOptions& options) asm("__real_" OPEN_QEMU);
StatusOr<std::unique_ptr<Vmm>> OpenHollowQemu(const QemuOptions& options) asm("__wrap_" OPEN_QEMU);

namespace {

// By offset.
using Pages = std::map<uint64_t, std::shared_ptr<const std::string>>;

// The memory of every snapshot, by the page that stands for it. Thread-safe.
class SavedMemory {
 public:
  std::string Keep(const Pages& pages) {
    std::string ticket = Cat("This guest's memory was left out. ", Hex(RandomBytes(16)));
    ticket.resize(kPageBytes);
    const MutexLock lock(mutex_);
    kept_[ticket] = pages;
    return ticket;
  }

  StatusOr<Pages> Fetch(const MemoryImage& stored) {
    std::string ticket(kPageBytes, '\0');
    RETURN_IF_ERROR(stored.Read(0, ticket));
    const MutexLock lock(mutex_);
    if (!kept_.contains(ticket)) return absl::NotFoundError("this snapshot's memory was left out");
    return kept_[ticket];
  }

 private:
  Mutex mutex_;
  std::map<std::string, Pages> kept_ ABSL_GUARDED_BY(mutex_);
};

class KeptMemory final : public MemoryImage {
 public:
  KeptMemory(const MemoryImage& stored, Pages pages)
      : key_(stored.key()), size_bytes_(stored.size_bytes()), pages_(std::move(pages)) {}

  std::string key() const override { return key_; }
  uint64_t size_bytes() const override { return size_bytes_; }
  std::string family() const override { return "hollow"; }
  StatusOr<std::vector<Extent>> DataExtents() const override {
    return std::vector<Extent>{{0, size_bytes_}};
  }

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    SNAPVM_CHECK(offset % kPageBytes == 0 && buffer.size() % kPageBytes == 0);
    std::memset(buffer.data(), 0, buffer.size());
    const auto end = pages_.lower_bound(offset + buffer.size());
    for (auto page = pages_.lower_bound(offset); page != end; ++page) {
      page->second->copy(&buffer[page->first - offset], kPageBytes);
    }
    return OkStatus();
  }

 private:
  const std::string key_;
  const uint64_t size_bytes_;
  const Pages pages_;
};

class HollowVm final : public Vm {
 public:
  HollowVm(std::unique_ptr<Vm> real, SavedMemory& saved_memory, Pages pages)
      : real_(std::move(real)), saved_memory_(saved_memory), pages_(std::move(pages)) {}

  Status AnnounceDiskSize() override { return real_->AnnounceDiskSize(); }
  Status Precopy(const PageSink&) override { return OkStatus(); }

  StatusOr<std::string> Capture(const PageSink& sink,
                                const std::function<void()>& while_stopped) override {
    const auto withhold = [this](uint64_t offset, std::string_view pages) {
      for (size_t at = 0; at < pages.size(); at += kPageBytes) {
        pages_[offset + at] = std::make_shared<std::string>(pages.substr(at, kPageBytes));
      }
      return OkStatus();
    };
    return real_->Capture(withhold, [&] {
      SNAPVM_CHECK(sink(0, saved_memory_.Keep(pages_)).ok());
      while_stopped();
    });
  }

  int pid() const override { return real_->pid(); }
  Extent memory_mapping() const override { return real_->memory_mapping(); }
  Fd TakeAgentSocket() override { return real_->TakeAgentSocket(); }
  Fd TakeNetworkSocket() override { return real_->TakeNetworkSocket(); }
  StatusOr<std::string> WaitForEnd(Deadline until) override { return real_->WaitForEnd(until); }
  void Kill() override { real_->Kill(); }

 private:
  const std::unique_ptr<Vm> real_;
  SavedMemory& saved_memory_;
  Pages pages_;
};

class HollowVmm final : public Vmm {
 public:
  HollowVmm(std::unique_ptr<Vmm> real, BootSpec linux_files)
      : real_(std::move(real)), linux_(std::move(linux_files)) {}

  StatusOr<std::unique_ptr<Vm>> Boot(const BootSpec& stored) override {
    BootSpec spec = stored;
    spec.kernel = linux_.kernel;
    spec.modules = linux_.modules;
    ASSIGN_OR_RETURN(std::unique_ptr<Vm> vm, real_->Boot(spec));
    return std::make_unique<HollowVm>(std::move(vm), saved_memory_, Pages());
  }

  StatusOr<std::unique_ptr<Vm>> Restore(const RestoreSpec& stored) override {
    ASSIGN_OR_RETURN(Pages pages, saved_memory_.Fetch(*stored.memory));
    RestoreSpec spec = stored;
    spec.memory = std::make_shared<KeptMemory>(*stored.memory, pages);
    ASSIGN_OR_RETURN(std::unique_ptr<Vm> vm, real_->Restore(spec));
    return std::make_unique<HollowVm>(std::move(vm), saved_memory_, std::move(pages));
  }

  // No other process can use what this one boots.
  std::string BootRecipe() const override { return recipe_; }

  void Prepare(const store::v1::RestoreHints& hints) override { real_->Prepare(hints); }
  void SaveHints(store::v1::RestoreHints& hints) override { real_->SaveHints(hints); }
  const v1::Platform& platform() const override { return real_->platform(); }
  v1::Platform PlatformFor(const v1::Platform& of) const override { return real_->PlatformFor(of); }

 private:
  const std::unique_ptr<Vmm> real_;
  const BootSpec linux_;
  const std::string recipe_ = Hex(RandomBytes(16));
  SavedMemory saved_memory_;
};

// The directory has the modules, whose names sort in the order of loading, and last the kernel.
StatusOr<BootSpec> LoadLinux(const std::filesystem::path& directory) {
  BootSpec files;
  const std::set<std::filesystem::path> paths(std::filesystem::directory_iterator(directory), {});
  for (const std::filesystem::path& path : paths) {
    ASSIGN_OR_RETURN(std::string content, ReadFile(path, 128 * kMiB));
    files.modules.push_back({path.filename(), std::move(content)});
  }
  SNAPVM_CHECK(!files.modules.empty());
  files.kernel = std::move(files.modules.back().content);
  files.modules.pop_back();
  return files;
}

}  // namespace

StatusOr<std::unique_ptr<Vmm>> OpenHollowQemu(const QemuOptions& options) {
  const char* directory = std::getenv("HOLLOW_KERNEL");
  if (directory == nullptr) return absl::FailedPreconditionError("HOLLOW_KERNEL is not set");
  ASSIGN_OR_RETURN(BootSpec linux_files, LoadLinux(directory));
  ASSIGN_OR_RETURN(std::unique_ptr<Vmm> real, OpenRealQemu(options));
  return std::make_unique<HollowVmm>(std::move(real), std::move(linux_files));
}

}  // namespace snapvm::vmm

// RocksDB writes the host's name into each of its tables. This comes before the C library's.
extern "C" int gethostname(char* name, size_t size) noexcept {
  std::strncpy(name, "fixture", size);
  return 0;
}
