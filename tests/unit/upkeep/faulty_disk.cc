#include "tests/unit/upkeep/faulty_disk.h"

#include <rocksdb/file_system.h>

#include <filesystem>
#include <fstream>

namespace snapvm {
namespace {

using rocksdb::FileOptions;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using Access = FaultyDisk::Access;
using Disk = std::shared_ptr<FaultyDisk>;

std::string NameIn(const std::string& path) { return std::filesystem::path(path).filename(); }

template <typename Operation>
IOStatus Attempt(const Disk& disk, Access access, const Operation& operation) {
  const FaultyDisk::Fault fault = disk->Begin(access);
  if (fault == FaultyDisk::Fault::kNone) return operation();
  if (fault == FaultyDisk::Fault::kError) return IOStatus::IOError("injected");
  IOStatus full = IOStatus::NoSpace("injected");
  full.SetRetryable(true);  // As the host's file system marks it.
  return full;
}

class FaultyWriter final : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  FaultyWriter(std::unique_ptr<FSWritableFile> file, Disk disk, const std::string& path)
      : FSWritableFileOwnerWrapper(std::move(file)),
        disk_(std::move(disk)),
        shadow_(disk_->Create(path)) {}

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    const IOStatus status = Attempt(disk_, Access::kWrite, IOStatus::OK);
    const rocksdb::Slice written(data.data(), status.ok() ? data.size() : data.size() / 2);
    disk_->Append(*shadow_, written.ToStringView());
    const IOStatus real = target()->Append(written, options, debug);
    return status.ok() ? real : status;
  }
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  const rocksdb::DataVerificationInfo&, IODebugContext* debug) override {
    return Append(data, options, debug);
  }
  // Only the shadow is synced, which is what counts here and takes no time.
  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->Sync(*shadow_);
      return IOStatus::OK();
    });
  }
  IOStatus Fsync(const IOOptions& options, IODebugContext* debug) override {
    return Sync(options, debug);
  }

 private:
  const Disk disk_;
  const std::shared_ptr<FaultyDisk::File> shadow_;
};

// For a file of less than a sector.
class FaultyOverwriter final : public rocksdb::FSRandomRWFileOwnerWrapper {
 public:
  FaultyOverwriter(std::unique_ptr<FSRandomRWFile> file, Disk disk, const std::string& path)
      : FSRandomRWFileOwnerWrapper(std::move(file)),
        disk_(std::move(disk)),
        shadow_(disk_->OpenToOverwrite(path)) {}

  IOStatus Write(uint64_t offset, const rocksdb::Slice& data, const IOOptions& options,
                 IODebugContext* debug) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->Append(*shadow_, data.ToStringView());
      return target()->Write(offset, data, options, debug);
    });
  }
  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->Sync(*shadow_);
      return IOStatus::OK();
    });
  }

 private:
  const Disk disk_;
  const std::shared_ptr<FaultyDisk::File> shadow_;
};

class FaultyReader final : public rocksdb::FSRandomAccessFileOwnerWrapper {
 public:
  FaultyReader(std::unique_ptr<FSRandomAccessFile> file, Disk disk)
      : FSRandomAccessFileOwnerWrapper(std::move(file)), disk_(std::move(disk)) {}

  IOStatus Read(uint64_t offset, size_t size, const IOOptions& options, rocksdb::Slice* result,
                char* scratch, IODebugContext* debug) const override {
    return Attempt(disk_, Access::kRead,
                   [&] { return target()->Read(offset, size, options, result, scratch, debug); });
  }

 private:
  const Disk disk_;
};

class FaultyDirectory final : public rocksdb::FSDirectory {
 public:
  explicit FaultyDirectory(Disk disk) : disk_(std::move(disk)) {}

  IOStatus Fsync(const IOOptions&, IODebugContext*) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->SyncDirectory();
      return IOStatus::OK();
    });
  }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

 private:
  const Disk disk_;
};

class FaultyFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  explicit FaultyFileSystem(Disk disk) : FileSystemWrapper(Default()), disk_(std::move(disk)) {}

  const char* Name() const override { return "FaultyFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    return Attempt(disk_, Access::kWrite, [&] {
      const IOStatus status = target()->NewWritableFile(path, options, file, debug);
      if (status.ok()) *file = std::make_unique<FaultyWriter>(std::move(*file), disk_, path);
      return status;
    });
  }
  IOStatus NewRandomRWFile(const std::string& path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSRandomRWFile>* file,
                           IODebugContext* debug) override {
    return Attempt(disk_, Access::kWrite, [&] {
      const IOStatus status = target()->NewRandomRWFile(path, options, file, debug);
      if (status.ok()) *file = std::make_unique<FaultyOverwriter>(std::move(*file), disk_, path);
      return status;
    });
  }
  IOStatus NewRandomAccessFile(const std::string& path, const FileOptions& options,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                               IODebugContext* debug) override {
    return Attempt(disk_, Access::kRead, [&] {
      const IOStatus status = target()->NewRandomAccessFile(path, options, file, debug);
      if (status.ok()) *file = std::make_unique<FaultyReader>(std::move(*file), disk_);
      return status;
    });
  }
  IOStatus NewSequentialFile(const std::string& path, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file,
                             IODebugContext* debug) override {
    return Attempt(disk_, Access::kRead,
                   [&] { return target()->NewSequentialFile(path, options, file, debug); });
  }
  IOStatus NewDirectory(const std::string&, const IOOptions&,
                        std::unique_ptr<rocksdb::FSDirectory>* directory,
                        IODebugContext*) override {
    *directory = std::make_unique<FaultyDirectory>(disk_);
    return IOStatus::OK();
  }
  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                      IODebugContext* debug) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->Rename(from, to);
      return target()->RenameFile(from, to, options, debug);
    });
  }
  IOStatus DeleteFile(const std::string& path, const IOOptions& options,
                      IODebugContext* debug) override {
    return Attempt(disk_, Access::kWrite, [&] {
      disk_->Remove(path);
      return target()->DeleteFile(path, options, debug);
    });
  }

 private:
  const Disk disk_;
};

// Zeroes sectors from `start` on: the last ones, or any of them, as when they arrive out of order.
bool LoseSectors(std::string& content, size_t start, std::mt19937_64& random) {
  const size_t unit = random() % 2 == 0 ? 512 : 4096;
  const bool reordered = random() % 2 == 0;
  const size_t first_lost = start + random() % (content.size() - start + 1);
  bool lost = false;
  for (size_t at = start; at < content.size();) {
    const size_t size = std::min(unit - at % unit, content.size() - at);
    if (reordered ? random() % 3 == 0 : at + size > first_lost) {
      content.replace(at, size, size, '\0');
      lost = true;
    }
    at += size;
  }
  return lost;
}

}  // namespace

std::shared_ptr<rocksdb::FileSystem> FaultyDisk::FileSystem() {
  return std::make_shared<FaultyFileSystem>(shared_from_this());
}

void FaultyDisk::Fail(uint64_t operation, Fault fault, bool lasts) {
  const MutexLock lock(mutex_);
  fail_at_ = operation;
  fault_ = fault;
  lasts_ = lasts;
}

uint64_t FaultyDisk::operations() const {
  const MutexLock lock(mutex_);
  return operations_;
}

bool FaultyDisk::has_failed() const {
  const MutexLock lock(mutex_);
  return has_failed_;
}

void FaultyDisk::KeepMoments() {
  const MutexLock lock(mutex_);
  keep_moments_ = true;
}

std::vector<FaultyDisk::Moment> FaultyDisk::moments() const {
  const MutexLock lock(mutex_);
  return moments_;
}

bool FaultyDisk::LosePower(const Moment& moment, std::mt19937_64& random,
                           const std::string& directory) const {
  const MutexLock lock(mutex_);
  const bool only_synced = random() % 4 == 0;
  const bool in_order = random() % 4 == 0;
  bool zeroed = false;
  for (const auto& [name, extent] : random() % 2 == 0 ? moment.named : moment.durably_named) {
    const size_t unsynced = only_synced ? 0 : extent.written_bytes - extent.synced_bytes;
    const size_t kept = random() % 2 == 0 ? unsynced : random() % (unsynced + 1);
    std::string content = extent.file->content.substr(0, extent.synced_bytes + kept);
    if (const size_t size = extent.file->version_bytes; size > 0 && extent.synced_bytes >= size) {
      content = content.substr((content.size() / size - 1) * size, size);
    } else if (!in_order) {
      zeroed |= LoseSectors(content, extent.synced_bytes, random);
    }
    std::ofstream(std::filesystem::path(directory) / name) << content;
  }
  return zeroed;
}

FaultyDisk::Fault FaultyDisk::Begin(Access access) {
  const MutexLock lock(mutex_);
  ++operations_;
  if (keep_moments_ && access == Access::kWrite) {
    const auto measure = [](const Names& names) {
      std::map<std::string, Moment::Extent> extents;
      for (const auto& [name, file] : names) {
        extents[name] = {file, file->synced_bytes, file->content.size()};
      }
      return extents;
    };
    moments_.push_back({operations_, measure(names_), measure(durable_names_)});
  }
  if (fault_ == Fault::kNone || (lasts_ ? operations_ < fail_at_ : operations_ != fail_at_) ||
      (fault_ == Fault::kNoSpace && access == Access::kRead)) {
    return Fault::kNone;
  }
  has_failed_ = true;
  return fault_;
}

std::shared_ptr<FaultyDisk::File> FaultyDisk::Create(const std::string& path) {
  const MutexLock lock(mutex_);
  return names_[NameIn(path)] = std::make_shared<File>();
}

std::shared_ptr<FaultyDisk::File> FaultyDisk::OpenToOverwrite(const std::string& path) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<File>& file = names_.at(NameIn(path));
  file->version_bytes = file->content.size();
  return file;
}

void FaultyDisk::Append(File& file, std::string_view data) {
  const MutexLock lock(mutex_);
  if (keep_moments_) file.content += data;
}

void FaultyDisk::Sync(File& file) {
  const MutexLock lock(mutex_);
  file.synced_bytes = file.content.size();
}

void FaultyDisk::Rename(const std::string& from, const std::string& to) {
  const MutexLock lock(mutex_);
  if (const auto entry = names_.extract(NameIn(from))) names_[NameIn(to)] = entry.mapped();
}

void FaultyDisk::Remove(const std::string& path) {
  const MutexLock lock(mutex_);
  names_.erase(NameIn(path));
}

void FaultyDisk::SyncDirectory() {
  const MutexLock lock(mutex_);
  durable_names_ = names_;
}

}  // namespace snapvm
