// The frames that a bundle is made of. See audit/README.md.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "audit/keys.h"
#include "base/units.h"

namespace snapvm::audit {

// The format that this release writes, and the newest that it reads.
inline constexpr uint32_t kBundleFormat = 2;

inline constexpr uint64_t kMaxBundleBytes = 256 * kGiB;

// In the order in which they come, except that snapshots and objects mix.
enum class FrameType : char {
  kHeader = 'H',    // A BundleHeader.
  kEntry = 'E',     // A StoredEntry.
  kSnapshot = 'S',  // The id of a snapshot whose objects are in the bundle.
  kObject = 'O',    // In format 1: an object's id, and then what EncodeObject makes of it.
  kBlock = 'B',     // From format 2: a block of objects.
  kEnd = 'Z',       // The hash of every byte before this frame, and then its signature.
};

// LIMIT_EXCEEDED past kMaxBundleBytes.
Status CheckBundleSize(uint64_t bytes);

class RunningHash;

class FrameWriter {
 public:
  // `sink` gets the file in pieces of 256 KiB.
  explicit FrameWriter(std::function<Status(std::string_view)> sink,
                       uint32_t format = kBundleFormat);
  ~FrameWriter();

  Status Write(FrameType type, std::string_view payload);

  // Writes the end, and returns the size of the file.
  StatusOr<uint64_t> Finish(const Signer& signer);

 private:
  Status Flush(size_t keep_below);

  const std::function<Status(std::string_view)> sink_;
  const std::unique_ptr<RunningHash> hash_;
  std::string buffer_;
  uint64_t flushed_bytes_ = 0;
};

inline constexpr size_t kFramePrefixBytes = 5;

struct Frame {
  FrameType type;
  std::string_view payload;  // Until the reader's next call.
  uint64_t offset;           // Of the frame in the file.

  uint64_t end() const { return offset + kFramePrefixBytes + payload.size(); }
};

// Reads a regular file from any frame on. What is wrong with the file is a finding.
class FrameReader {
 public:
  // From the first frame. BUNDLE_INVALID or BUNDLE_TOO_NEW unless the file begins as a bundle does.
  static StatusOr<FrameReader> Open(int fd, uint64_t size_bytes);

  // Reads no more ahead than `read_ahead` bytes.
  FrameReader(int fd, uint64_t size_bytes, uint64_t offset, size_t read_ahead = kMiB);

  StatusOr<Frame> Next();

  // Of the next frame.
  uint64_t offset() const { return offset_; }

  // Known only to a reader that Open made.
  uint32_t format() const { return format_; }

 private:
  // The next `size` bytes, without consuming them.
  StatusOr<std::string_view> Peek(size_t size);

  int fd_;
  uint64_t size_bytes_;
  uint64_t offset_;
  size_t read_ahead_;
  std::string buffer_;
  uint64_t buffer_offset_ = 0;
  uint32_t format_ = 0;
};

// The finding for a bundle whose signature is wrong.
Status ChangedBundle();

// Whether the file ends in the hash of all the rest, and `key`'s signature of that. It looks into
// no other frame. `progress` is told how many bytes have been hashed, and ends the work with an
// error.
StatusOr<bool> IsSignedFile(int fd, uint64_t size_bytes, std::string_view key,
                            const std::function<Status(uint64_t)>& progress);

// BUNDLE_INVALID or BUNDLE_TOO_NEW unless a bundle can begin with `start`, which has at least
// kBundleStartBytes or is all that there is.
inline constexpr size_t kBundleStartBytes = 32;
Status CheckBundleStart(std::string_view start);

}  // namespace snapvm::audit
