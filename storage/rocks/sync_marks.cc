#include "storage/rocks/sync_marks.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"

#define RETURN_IF_IO_ERROR(expression) \
  if (IOStatus io_status = (expression); !io_status.ok()) return io_status

namespace snapvm::storage {
namespace {

using rocksdb::FileSystem;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

constexpr std::string_view kMarkSuffix = ".synced";
constexpr size_t kSectorBytes = 512;

bool IsWriteAheadLog(std::string_view path) { return path.ends_with(".log"); }

bool IsLog(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return IsWriteAheadLog(name) || (name.starts_with("MANIFEST-") && !name.ends_with(kMarkSuffix));
}

std::string MarkPath(const std::string& log) { return Cat(log, kMarkSuffix); }

// It lies within one sector, so a write of it is never torn.
struct SyncMark {
  uint64_t size_bytes = 0;
  uint64_t checksum = 0;

  bool operator==(const SyncMark&) const = default;

  std::string Encode() const {
    uint64_t words[] = {size_bytes, checksum, 0};
    words[2] = XXH3_64bits(words, 2 * sizeof words[0]);
    return {reinterpret_cast<const char*>(words), sizeof words};
  }

  static std::optional<SyncMark> Decode(const std::string& bytes) {
    uint64_t words[2] = {};
    std::memcpy(words, bytes.data(), std::min(bytes.size(), sizeof words));
    const SyncMark mark{words[0], words[1]};
    return mark.Encode() == bytes ? std::optional(mark) : std::nullopt;
  }
};

// The mark of all the bytes that it has been given.
class SyncMarkBuilder {
 public:
  SyncMarkBuilder() { XXH3_64bits_reset(state_.get()); }

  void Add(const rocksdb::Slice& bytes) {
    size_bytes_ += bytes.size();
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  }

  SyncMark Get() const { return {size_bytes_, XXH3_64bits_digest(state_.get())}; }

 private:
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                        XXH3_freeState};
  uint64_t size_bytes_ = 0;
};

IOStatus SyncDirectoryOf(FileSystem& files, const std::string& path) {
  std::unique_ptr<rocksdb::FSDirectory> directory;
  RETURN_IF_IO_ERROR(
      files.NewDirectory(std::filesystem::path(path).parent_path(), {}, &directory, nullptr));
  return directory->Fsync({}, nullptr);
}

// RocksDB may sync a log while another thread appends to it.
class MarkedLog final : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  MarkedLog(std::unique_ptr<FSWritableFile> log, std::unique_ptr<rocksdb::FSRandomRWFile> mark)
      : FSWritableFileOwnerWrapper(std::move(log)), mark_file_(std::move(mark)) {}

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    RETURN_IF_IO_ERROR(target()->Append(data, options, debug));
    const MutexLock lock(written_mutex_);
    written_.Add(data);
    return IOStatus::OK();
  }
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  const rocksdb::DataVerificationInfo& /*info*/, IODebugContext* debug) override {
    return Append(data, options, debug);
  }

  IOStatus Sync(const IOOptions& options, IODebugContext* debug) override {
    const MutexLock syncing(sync_mutex_);
    MutexLock lock(written_mutex_);
    const SyncMark mark = written_.Get();
    lock.unlock();
    RETURN_IF_IO_ERROR(target()->Sync(options, debug));
    RETURN_IF_IO_ERROR(mark_file_->Write(0, mark.Encode(), options, debug));
    return mark_file_->Sync(options, debug);
  }
  IOStatus Fsync(const IOOptions& options, IODebugContext* debug) override {
    return Sync(options, debug);
  }

 private:
  Mutex sync_mutex_ ABSL_ACQUIRED_BEFORE(written_mutex_);
  const std::unique_ptr<rocksdb::FSRandomRWFile> mark_file_ ABSL_PT_GUARDED_BY(sync_mutex_);

  Mutex written_mutex_;
  SyncMarkBuilder written_ ABSL_GUARDED_BY(written_mutex_);
};

// A mark that says more than 0 is never without its log, and a log that is not empty gets its mark
// first.
class MarkingFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  using FileSystemWrapper::FileSystemWrapper;

  const char* Name() const override { return "MarkingFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    if (!IsLog(path)) return target()->NewWritableFile(path, options, file, debug);
    RETURN_IF_IO_ERROR(rocksdb::WriteStringToFile(target(), SyncMarkBuilder().Get().Encode(),
                                                  MarkPath(path), /*should_sync=*/true));
    std::unique_ptr<rocksdb::FSRandomRWFile> mark;
    RETURN_IF_IO_ERROR(target()->NewRandomRWFile(MarkPath(path), {}, &mark, debug));
    std::unique_ptr<rocksdb::FSWritableFile> log;
    RETURN_IF_IO_ERROR(target()->NewWritableFile(path, options, &log, debug));
    RETURN_IF_IO_ERROR(SyncDirectoryOf(*target(), path));
    *file = std::make_unique<MarkedLog>(std::move(log), std::move(mark));
    return IOStatus::OK();
  }

  IOStatus DeleteFile(const std::string& path, const IOOptions& options,
                      IODebugContext* debug) override {
    if (IsLog(path) && !target()->FileExists(MarkPath(path), options, debug).IsNotFound()) {
      RETURN_IF_IO_ERROR(target()->DeleteFile(MarkPath(path), options, debug));
      RETURN_IF_IO_ERROR(SyncDirectoryOf(*target(), path));
    }
    return target()->DeleteFile(path, options, debug);
  }
};

// The logs and marks in a directory, by the path of the log.
struct Listing {
  std::set<std::string> logs;
  std::map<std::string, SyncMark> marks;

  IOStatus Read(FileSystem& files, const std::string& directory) {
    std::vector<std::string> names;
    RETURN_IF_IO_ERROR(files.GetChildren(directory, {}, &names, nullptr));
    for (const std::string& name : names) {
      const std::string path = Cat(directory, "/", name);
      if (IsLog(path)) logs.insert(path);
      if (!path.ends_with(kMarkSuffix)) continue;
      std::string bytes;
      RETURN_IF_IO_ERROR(rocksdb::ReadFileToString(&files, path, &bytes));
      const std::string log = path.substr(0, path.size() - kMarkSuffix.size());
      if (const std::optional<SyncMark> mark = SyncMark::Decode(bytes)) {
        marks[log] = *mark;
      } else if (files.FileExists(log, {}, nullptr).IsNotFound()) {
        marks[log] = {};  // The power went while it was being made.
      } else {
        Log(LogLevel::kWarning, Quoted(path), " is damaged; its log is read whole instead");
      }
    }
    return IOStatus::OK();
  }

  // The newest write-ahead log, if it has no mark. Their numbers are padded to six digits only.
  std::optional<std::string> NewestIfUnmarked() const {
    std::optional<std::string> newest;
    for (const std::string& log : logs) {
      if (IsWriteAheadLog(log) && (!newest || log.size() >= newest->size())) newest = log;
    }
    return newest && !marks.contains(*newest) ? newest : std::nullopt;
  }
};

IOStatus CheckSyncedPart(FileSystem& files, const std::string& log, const SyncMark& mark) {
  std::unique_ptr<rocksdb::FSSequentialFile> file;
  RETURN_IF_IO_ERROR(files.NewSequentialFile(log, {}, &file, nullptr));
  SyncMarkBuilder found;
  std::string buffer(kMiB, '\0');
  for (uint64_t left = mark.size_bytes; left > 0;) {
    rocksdb::Slice piece;
    RETURN_IF_IO_ERROR(file->Read(std::min(left, kMiB), {}, &piece, buffer.data(), nullptr));
    if (piece.empty()) break;
    found.Add(piece);
    left -= piece.size();
  }
  if (found.Get() == mark) return IOStatus::OK();
  return IOStatus::Corruption(Cat(Quoted(log), " has changed before its last sync, which was at ",
                                  "byte ", mark.size_bytes, "; restore a backup"));
}

IOStatus TruncateLog(FileSystem& files, const std::string& log, uint64_t size_bytes) {
  uint64_t present_bytes = 0;
  RETURN_IF_IO_ERROR(files.GetFileSize(log, {}, &present_bytes, nullptr));
  if (present_bytes == size_bytes) return IOStatus::OK();
  std::unique_ptr<rocksdb::FSWritableFile> file;
  RETURN_IF_IO_ERROR(files.ReopenWritableFile(log, {}, &file, nullptr));
  RETURN_IF_IO_ERROR(file->Truncate(size_bytes, {}, nullptr));
  RETURN_IF_IO_ERROR(file->Sync({}, nullptr));
  return file->Close({}, nullptr);
}

}  // namespace

std::shared_ptr<FileSystem> WithSyncMarks(const std::shared_ptr<FileSystem>& base) {
  return std::make_shared<MarkingFileSystem>(base);
}

IOStatus DropUnsyncedWrites(FileSystem& files, const std::string& directory) {
  // RocksDB's own lock, so that no log is cut under a process that is writing it.
  rocksdb::FileLock* lock = nullptr;
  RETURN_IF_IO_ERROR(files.LockFile(directory + "/LOCK", {}, &lock, nullptr));
  const absl::Cleanup unlock = [&] { files.UnlockFile(lock, {}, nullptr).PermitUncheckedError(); };

  Listing listing;
  RETURN_IF_IO_ERROR(listing.Read(files, directory));
  // A daemon that keeps no marks has opened the store since, and has removed logs without theirs.
  const bool superseded = listing.NewestIfUnmarked().has_value();
  for (const auto& [log, mark] : listing.marks) {
    if (listing.logs.contains(log)) {
      RETURN_IF_IO_ERROR(CheckSyncedPart(files, log, mark));
    } else if (mark.size_bytes > 0 && !superseded) {
      return IOStatus::Corruption(Cat(Quoted(log), " is missing; restore a backup"));
    }
  }
  for (const auto& [log, mark] : listing.marks) {
    RETURN_IF_IO_ERROR(listing.logs.contains(log) ? TruncateLog(files, log, mark.size_bytes)
                                                  : files.DeleteFile(MarkPath(log), {}, nullptr));
  }
  return superseded ? SyncDirectoryOf(files, directory + "/") : IOStatus::OK();
}

bool DropZerosOfUnmarkedLog(FileSystem& files, const std::string& directory) {
  Listing listing;
  if (!listing.Read(files, directory).ok()) return false;
  const std::optional<std::string> log = listing.NewestIfUnmarked();
  std::string bytes;
  if (!log || !rocksdb::ReadFileToString(&files, *log, &bytes).ok()) return false;
  // Power is lost between sectors, so zeros before the first whole one were written.
  const size_t data_bytes = bytes.find_last_not_of('\0') + 1;
  const size_t kept_bytes = (data_bytes + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  return kept_bytes < bytes.size() && TruncateLog(files, *log, kept_bytes).ok();
}

}  // namespace snapvm::storage

#undef RETURN_IF_IO_ERROR
