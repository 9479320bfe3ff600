// The file system under a store, for tests: it counts operations, fails the one that it is told to,
// and knows at each of them what a loss of power would leave.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "base/mutex.h"

namespace rocksdb {
class FileSystem;
}

namespace snapvm {

// For one directory, which begins empty. Thread-safe.
class FaultyDisk : public std::enable_shared_from_this<FaultyDisk> {
 public:
  enum class Fault {
    kNone,
    kError,    // Any operation. A write is torn.
    kNoSpace,  // Writes alone.
  };
  enum class Access { kRead, kWrite };

  struct File {
    std::string content;
    size_t synced_bytes = 0;
    // If not 0, the file has this size and is written over whole. `content` has each version.
    size_t version_bytes = 0;
  };

  // The directory just before one operation.
  struct Moment {
    struct Extent {
      std::shared_ptr<const File> file;
      size_t synced_bytes;
      size_t written_bytes;
    };
    uint64_t operation;
    std::map<std::string, Extent> named;
    std::map<std::string, Extent> durably_named;  // When the directory was last synced.
  };

  std::shared_ptr<rocksdb::FileSystem> FileSystem();

  // Operations count from 1. If it `lasts`, all later ones fail too.
  void Fail(uint64_t operation, Fault fault, bool lasts);
  void Mend() { Fail(0, Fault::kNone, false); }
  uint64_t operations() const;
  bool has_failed() const;

  // From now on, one for each write.
  void KeepMoments();
  std::vector<Moment> moments() const;

  // Fills `directory` with what may be left if the power goes at `moment`: of each file what was
  // synced, and any start of the rest, in which any sectors may not have arrived and are zeros.
  // Returns whether some are.
  bool LosePower(const Moment& moment, std::mt19937_64& random, const std::string& directory) const;

  // The rest is for the file system. Begin counts an operation, and says how it must fail.
  Fault Begin(Access access);
  std::shared_ptr<File> Create(const std::string& path);
  std::shared_ptr<File> OpenToOverwrite(const std::string& path);
  void Append(File& file, std::string_view data);
  void Sync(File& file);
  void Rename(const std::string& from, const std::string& to);
  void Remove(const std::string& path);
  void SyncDirectory();

 private:
  using Names = std::map<std::string, std::shared_ptr<File>>;

  mutable Mutex mutex_;
  uint64_t operations_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t fail_at_ ABSL_GUARDED_BY(mutex_) = 0;
  Fault fault_ ABSL_GUARDED_BY(mutex_) = Fault::kNone;
  bool lasts_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_failed_ ABSL_GUARDED_BY(mutex_) = false;
  bool keep_moments_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Moment> moments_ ABSL_GUARDED_BY(mutex_);
  Names names_ ABSL_GUARDED_BY(mutex_);
  Names durable_names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm
