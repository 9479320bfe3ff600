// What follows the `start` of WriteFile or CopyIn, or the head of an answer to the guest, on its
// way into the record and out again.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/units.h"
#include "snapshot/blob.h"
#include "snapvm/guest/v1/agent.pb.h"

namespace snapvm::server {

// Keeps the start of a payload in the store, with little in memory. What is past the cap,
// or what the store cannot take, is counted as dropped: the step should not fail for its record.
class PayloadWriter {
 public:
  // It stores `batch_bytes` at a time, which is a multiple of the page size.
  PayloadWriter(snapshot::Volumes& volumes, uint64_t cap_bytes, size_t batch_bytes = 4 * kMiB);

  // `piece` has `data` or `tree`.
  void Add(const guest::v1::Input& piece);
  void Append(std::string_view bytes);

  // Has `payload` and `dropped_bytes`. Its pages stay as long as this object does.
  store::v1::StepInput Finish();

 private:
  void Flush(size_t bytes);
  Status Store(std::string_view data);

  snapshot::Volumes& volumes_;
  const uint64_t cap_bytes_;
  const size_t batch_bytes_;
  snapshot::Volume stored_;
  snapshot::Pin pin_;
  std::string pending_;  // Follows that.
  uint64_t dropped_bytes_ = 0;
};

uint64_t SizeOf(const store::v1::Blob& blob);

// Up to `size` bytes from `offset`, which is inside the blob or at its end.
StatusOr<std::string> ReadPart(snapshot::Volumes& volumes, const store::v1::Blob& blob,
                               uint64_t offset, uint64_t size);

// Passes `take` the pieces of a whole payload, which is of a tree or else of one file.
Status ReadPayload(snapshot::Volumes& volumes, const store::v1::Blob& payload, bool tree,
                   const std::function<Status(const guest::v1::Input&)>& take);

}  // namespace snapvm::server
