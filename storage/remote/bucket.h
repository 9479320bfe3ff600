// Files in object storage. None is ever changed or deleted, so this is all that snapvm asks of one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/extent.h"
#include "base/text.h"
#include "proto/errors.h"
#include "storage/remote/transfer.h"

namespace snapvm::storage {

// A path is made of letters, digits and '/'. Each call retries for the transfer's retry timeout,
// and then fails with REMOTE_UNREACHABLE; REMOTE_REFUSED comes at once. Thread-safe.
class Bucket {
 public:
  virtual ~Bucket() = default;

  // Nothing if there is no such file. REMOTE_DAMAGED if it has more than `max_bytes`.
  virtual StatusOr<std::optional<std::string>> Read(const std::string& path, uint64_t max_bytes,
                                                    Transfer& transfer) = 0;

  // REMOTE_DAMAGED if the file is missing, or too short.
  virtual StatusOr<std::string> ReadPart(const std::string& path, Extent part,
                                         Transfer& transfer) = 0;

  // Makes the file, whole and durable, unless there is one. False does not show that the file is
  // another's: an attempt whose answer was lost may have made it. After a failure, one may yet.
  virtual StatusOr<bool> Create(const std::string& path, std::string_view content,
                                Transfer& transfer) = 0;
};

struct S3Options {
  std::string url;  // Of a bucket, or of a prefix in one.
  std::string region;
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;
  std::string ca_certificates;  // Empty: the host's.
};

// Sends nothing. INVALID_REQUEST if an option is malformed.
StatusOr<std::unique_ptr<Bucket>> OpenS3(S3Options options);

inline Status BucketDamaged(std::string_view path, std::string_view cause) {
  return Error(v1::REMOTE_DAMAGED, Cat("the bucket is damaged: ", path, " ", cause));
}

}  // namespace snapvm::storage
