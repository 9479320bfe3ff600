// Enforces an import's limits, and reports its progress.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/time.h"

namespace snapvm::snapshot {

// IMAGE_INVALID and LIMIT_EXCEEDED, for files that have no other need of Protobuf's headers.
Status InvalidImage(std::string_view message);
Status ImageTooLarge(std::string_view message);

// What archives may still unpack to. Each call fails with LIMIT_EXCEEDED once its limit is passed.
class Budget {
 public:
  Budget(uint64_t max_bytes, uint64_t max_entries)
      : max_bytes_(max_bytes), max_entries_(max_entries) {}

  // Bytes of tar, after decompression.
  Status SpendBytes(uint64_t bytes);
  Status CheckBytesFit(uint64_t bytes) const;

  Status SpendEntry();

  // Bytes that stay in memory: names, link targets, attributes and maps of holes.
  Status SpendMemory(uint64_t bytes);

 private:
  uint64_t max_bytes_;
  uint64_t max_entries_;
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
  uint64_t memory_bytes_ = 0;
};

// Passes progress on, at most ten times a second within a stage. Every long loop calls it, since an
// error from the listener is how an import is cancelled.
class Progress {
 public:
  using Listener = std::function<Status(std::string_view stage, uint64_t done, uint64_t total)>;

  // `listener` may be empty.
  explicit Progress(Listener listener) : listener_(std::move(listener)) {}

  Status Begin(std::string stage, uint64_t total_bytes);
  Status Advance(uint64_t bytes);
  Status Poll() { return Advance(0); }

 private:
  Listener listener_;
  std::string stage_;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  Deadline next_report_;
};

}  // namespace snapvm::snapshot
