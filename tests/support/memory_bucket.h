// A bucket in memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "storage/remote/bucket.h"

namespace snapvm {

class MemoryBucket final : public storage::Bucket {
 public:
  StatusOr<std::optional<std::string>> Read(const std::string& path, uint64_t /*max_bytes*/,
                                            storage::Transfer& /*transfer*/) override {
    const MutexLock lock(mutex_);
    return files.contains(path) ? std::optional(files[path]) : std::nullopt;
  }

  StatusOr<std::string> ReadPart(const std::string& path, Extent part,
                                 storage::Transfer& /*transfer*/) override {
    const MutexLock lock(mutex_);
    ++part_reads;
    if (!files.contains(path) || files[path].size() < part.end()) {
      return storage::BucketDamaged(path, "is missing");
    }
    return files[path].substr(part.offset, part.size);
  }

  StatusOr<bool> Create(const std::string& path, std::string_view content,
                        storage::Transfer& /*transfer*/) override {
    const MutexLock lock(mutex_);
    return files.try_emplace(path, content).second && !loses_answers;
  }

  // A test may touch these while no call is under way.
  std::map<std::string, std::string> files;
  int part_reads = 0;
  bool loses_answers = false;  // So that a second attempt finds the file there.

 private:
  Mutex mutex_;  // Held during each call.
};

}  // namespace snapvm
