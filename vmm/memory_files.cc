#include "vmm/memory_files.h"

#define FUSE_USE_VERSION 35
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <future>
#include <map>
#include <thread>
#include <vector>

#include "base/log.h"
#include "base/mutex.h"
#include "base/parallel.h"
#include "vmm/prefetcher.h"
#include "vmm/scan_detector.h"

namespace snapvm::vmm {
namespace {

// Files that no VM uses are kept up to this number, for the sake of their pages in the kernel's
// cache, which the kernel gives up by itself when memory is short.
constexpr size_t kMaxFiles = 256;

// A file never changes, so the kernel need never ask again.
constexpr double kCacheSeconds = 1e9;

// A guest's misses say what a restore needs for this long, and up to half a working set. After that
// they say only what this guest went on to do.
constexpr std::chrono::seconds kLearningTime(2);

class FuseMemoryFiles final : public MemoryFiles {
 public:
  ~FuseMemoryFiles() override {
    root_.Reset();  // Unmounts, which ends each worker's read.
    workers_.clear();
    slow_reads_.clear();
    if (session_ != nullptr) fuse_session_destroy(session_);
  }

  Status Start() {
    ASSIGN_OR_RETURN(DetachedMount mount, MountFuseDetached());
    root_ = std::move(mount.root);
    fuse_lowlevel_ops operations{};
    operations.init = Init;
    operations.lookup = Lookup;
    operations.getattr = GetAttributes;
    operations.open = Open;
    operations.read = Read;
    char program[] = "snapvm";
    char* argv[] = {program};
    fuse_args args = FUSE_ARGS_INIT(1, argv);
    session_ = fuse_session_new(&args, &operations, sizeof operations, this);
    fuse_opt_free_args(&args);
    // This form of mount point tells libfuse that the mount is made, and hands it the device.
    if (session_ == nullptr ||
        fuse_session_mount(session_, Cat("/dev/fd/", mount.device.get()).c_str()) != 0) {
      return absl::InternalError("libfuse did not take over the mount");
    }
    mount.device.Release();
    // Workers wait for the store's disk, so there are more of them than cores.
    for (size_t i = 0; i < std::min<size_t>(2 * CoreCount(), 32); ++i) {
      workers_.emplace_back([this] { Serve(); });
    }
    return OkStatus();
  }

  int directory() const override { return root_.get(); }

  std::shared_ptr<const File> Publish(std::shared_ptr<const MemoryImage> image) override {
    const std::string key = image->key();
    const MutexLock lock(mutex_);
    for (auto& [inode, entry] : entries_) {
      if (entry.key != key) continue;
      entry.last_use = ++clock_;
      return entry.file;
    }
    DropUnusedFiles();
    auto file = std::make_shared<const File>(File{Hex(RandomBytes(16)), std::move(image)});
    ++clock_;
    entries_.emplace(clock_, Entry{key, file, clock_, ScanDetector(file->image->size_bytes())});
    return file;
  }

  std::shared_ptr<const Fd> FetchAhead(const File& file) override {
    auto opened =
        std::make_shared<const Fd>(openat(root_.get(), file.name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!opened->valid()) return nullptr;
    const MutexLock lock(mutex_);
    const auto is_it = [&](const auto& each) { return each.second.file.get() == &file; };
    Entry& entry = std::ranges::find_if(entries_, is_it)->second;
    if (std::shared_ptr<const Fd> earlier = entry.opened.lock()) return earlier;
    entry.opened = opened;
    std::vector<Extent> likely;
    for (const uint64_t page : working_sets_.Of(file.image->family())) {
      AppendExtent(likely, {page * kPageBytes, kPageBytes});
    }
    prefetcher_.EnqueueUrgent(opened, likely);
    return opened;
  }

  WorkingSets& working_sets() override { return working_sets_; }

  std::shared_ptr<const void> SignalFailedReads(const Child& process) override {
    const MutexLock lock(mutex_);
    signalled_.push_back(&process);
    return std::shared_ptr<const Child>(&process, [this](const Child* gone) {
      const MutexLock release(mutex_);
      std::erase(signalled_, gone);
    });
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const File> file;
    uint64_t last_use = 0;
    ScanDetector scans;
    Deadline published = Clock::now();
    Prefetcher::File opened;
    size_t misses = 0;
  };

  static FuseMemoryFiles& Self(fuse_req_t request) {
    return *static_cast<FuseMemoryFiles*>(fuse_req_userdata(request));
  }

  static struct stat Attributes(fuse_ino_t inode, const File* file) {
    struct stat attributes {};
    attributes.st_ino = inode;
    attributes.st_nlink = 1;
    attributes.st_mode = file != nullptr ? S_IFREG | 0444 : S_IFDIR | 0111;
    attributes.st_size = file != nullptr ? static_cast<off_t>(file->image->size_bytes()) : 0;
    return attributes;
  }

  static void Init(void* /*self*/, fuse_conn_info* connection) {
    // A guest's next page is rarely the one beside it. ScanDetector notices when it is.
    connection->max_readahead = 0;
    // How many reads ahead are served at once. The other workers are for guests that wait.
    connection->max_background = connection->congestion_threshold =
        std::min<size_t>(CoreCount(), 16);
    connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
  }

  static void Lookup(fuse_req_t request, fuse_ino_t /*parent*/, const char* name) {
    fuse_entry_param reply{.attr_timeout = kCacheSeconds, .entry_timeout = kCacheSeconds};
    {
      FuseMemoryFiles& self = Self(request);
      const MutexLock lock(self.mutex_);
      for (const auto& [inode, entry] : self.entries_) {
        if (entry.file->name != name) continue;
        reply.ino = inode;
        reply.attr = Attributes(inode, entry.file.get());
      }
    }
    reply.ino != 0 ? fuse_reply_entry(request, &reply) : fuse_reply_err(request, ENOENT);
  }

  static void GetAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*info*/) {
    const std::shared_ptr<const File> file = Self(request).Find(inode);
    const struct stat attributes = Attributes(inode, file.get());
    file != nullptr || inode == FUSE_ROOT_ID ? fuse_reply_attr(request, &attributes, kCacheSeconds)
                                             : fuse_reply_err(request, ENOENT);
  }

  // After this answer the kernel opens files by itself, and keeps their pages. The mount is
  // read-only.
  static void Open(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* /*info*/) {
    fuse_reply_err(request, ENOSYS);
  }

  static void Read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                   fuse_file_info* /*info*/) {
    FuseMemoryFiles& self = Self(request);
    const bool missed = self.NoteRead(inode, offset, fuse_req_ctx(request)->pid);
    const std::shared_ptr<const File> file = self.Find(inode);
    const auto answer = [=] { Answer(request, file.get(), size, offset, missed); };
    if (file == nullptr || !file->image->MayStall()) return answer();
    // It must not keep a worker from other guests. Each thread of a VM waits for one read at most.
    std::future<void> slow_read = Async(answer);
    if (slow_read.wait_for(Duration::zero()) == std::future_status::deferred)
      return slow_read.get();
    const MutexLock lock(self.mutex_);
    std::erase_if(self.slow_reads_, [](const std::future<void>& read) {
      return read.wait_for(Duration::zero()) == std::future_status::ready;
    });
    self.slow_reads_.push_back(std::move(slow_read));
  }

  static void Answer(fuse_req_t request, const File* file, size_t size, off_t offset, bool missed) {
    thread_local std::string buffer;
    Status status = absl::NotFoundError("its file is gone");
    if (file != nullptr) {
      const uint64_t start = std::min<uint64_t>(offset, file->image->size_bytes());
      buffer.resize(std::min<uint64_t>(size, file->image->size_bytes() - start));
      status = file->image->Read(start, buffer);
    }
    if (!status.ok() && missed) {
      Log(LogLevel::kError, "cannot read a guest's memory: ", status.message());
      Self(request).SignalOwnerOf(fuse_req_ctx(request)->pid);
    }
    status.ok() ? fuse_reply_buf(request, buffer.data(), buffer.size())
                : fuse_reply_err(request, EIO);
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "memory-files");
    fuse_buf request{};
    while (true) {
      const int size = fuse_session_receive_buf(session_, &request);
      if (size == -EINTR) continue;
      if (size <= 0) break;
      fuse_session_process_buf(session_, &request);
    }
    std::free(request.mem);
  }

  // Returns whether a guest is waiting for it.
  bool NoteRead(fuse_ino_t inode, uint64_t offset, pid_t reader) {
    const MutexLock lock(mutex_);
    const auto found = entries_.find(inode);
    if (found == entries_.end() || prefetcher_.IsReader(reader)) return false;
    Entry& entry = found->second;
    const Duration age = Clock::now() - entry.published;
    if (age < kLearningTime && ++entry.misses <= WorkingSets::kMaxPages / 2) {
      working_sets_.NoteMiss(entry.file->image->family(), offset / kPageBytes, age);
    } else {
      prefetcher_.EnqueueBackground(entry.opened, entry.scans.NoteMiss(offset));
    }
    return true;
  }

  void SignalOwnerOf(pid_t thread) {
    const MutexLock lock(mutex_);
    for (const Child* process : signalled_) {
      const std::string task = Cat("/proc/", process->pid(), "/task/", thread);
      if (access(task.c_str(), F_OK) == 0) process->Signal(SIGBUS);
    }
  }

  std::shared_ptr<const File> Find(fuse_ino_t inode) {
    const MutexLock lock(mutex_);
    const auto found = entries_.find(inode);
    return found != entries_.end() ? found->second.file : nullptr;
  }

  void DropUnusedFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (entries_.size() >= kMaxFiles) {
      auto oldest = entries_.end();
      for (auto it = entries_.begin(); it != entries_.end(); ++it) {
        if (it->second.file.use_count() > 1) continue;
        if (oldest == entries_.end() || it->second.last_use < oldest->second.last_use) oldest = it;
      }
      if (oldest == entries_.end()) return;
      entries_.erase(oldest);
    }
  }

  Fd root_;
  fuse_session* session_ = nullptr;
  std::vector<std::jthread> workers_;
  WorkingSets working_sets_;
  Prefetcher prefetcher_;

  Mutex mutex_;
  uint64_t clock_ ABSL_GUARDED_BY(mutex_) =
      FUSE_ROOT_ID;  // Also gives inode numbers, so that none is used twice.
  std::map<fuse_ino_t, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::vector<const Child*> signalled_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::future<void>> slow_reads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

StatusOr<std::unique_ptr<MemoryFiles>> MemoryFiles::Mount() {
  auto files = std::make_unique<FuseMemoryFiles>();
  RETURN_IF_ERROR(files->Start());
  return files;
}

}  // namespace snapvm::vmm
