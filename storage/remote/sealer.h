// Compression and encryption of a bucket's files, and its `format` file. See storage/README.md.
#pragma once

#include <string>
#include <string_view>

#include "storage/remote/bucket.h"

namespace snapvm::storage {

// The format that this release writes, and the newest that it reads.
inline constexpr uint32_t kBucketFormat = 1;

// REMOTE_TOO_NEW if it is later than that.
Status CheckBucketFormat(uint32_t format);

// Compresses, and then encrypts or adds a hash. What is sealed for one file opens in no other, and
// in no other bucket. Thread-safe.
class Sealer {
 public:
  // This many bytes at the end of sealed data depend on all of it.
  static constexpr size_t kTailBytes = 16;

  // `key` is 32 bytes, or empty for no encryption.
  Sealer(std::string bucket_id, std::string key)
      : bucket_id_(std::move(bucket_id)), key_(std::move(key)) {}

  const std::string& bucket_id() const { return bucket_id_; }

  std::string Seal(std::string_view path, std::string_view content) const;

  // REMOTE_DAMAGED unless it is whole, and holds at most `max_bytes`.
  StatusOr<std::string> Open(std::string_view path, std::string_view sealed,
                             uint64_t max_bytes) const;

  // The content of a new bucket's `format`.
  std::string FormatFile() const;

  // REMOTE_KEY_WRONG unless `key` is the one that the file was written with.
  static StatusOr<Sealer> FromFormatFile(std::string_view file, const std::string& key);

 private:
  std::string PlaceOf(std::string_view path) const;

  std::string bucket_id_;
  std::string key_;
};

// Reads a bucket's `format`, or writes one if it has none. REMOTE_REFUSED if the server lets a
// conditional write replace a file.
StatusOr<Sealer> OpenOrInitBucket(Bucket& bucket, const std::string& key, Transfer& transfer);

}  // namespace snapvm::storage
