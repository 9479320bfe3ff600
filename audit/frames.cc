#include "audit/frames.h"

#include <sodium.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "audit/block.h"
#include "audit/finding.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {

class RunningHash {
 public:
  RunningHash() {
    SNAPVM_CHECK(sodium_init() >= 0);
    crypto_generichash_blake2b_init(&state_, nullptr, 0, Hash::kBytes);
  }

  void Add(std::string_view bytes) {
    crypto_generichash_blake2b_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()),
                                      bytes.size());
  }

  Hash Finish() {
    char digest[Hash::kBytes];
    crypto_generichash_blake2b_final(&state_, reinterpret_cast<unsigned char*>(digest),
                                     sizeof digest);
    return Hash::FromBytes({digest, sizeof digest});
  }

 private:
  crypto_generichash_blake2b_state state_{};
};

namespace {

constexpr std::string_view kMagic = "snapvm audit bundle ";
constexpr size_t kPieceBytes = 256 * kKiB;

std::string FirstLine(uint32_t format) { return Cat(kMagic, format, "\n"); }

// 0 unless it is one that this release reads.
uint32_t FormatOf(std::string_view start) {
  uint32_t format = kBundleFormat;
  while (format > 0 && !start.starts_with(FirstLine(format))) --format;
  return format;
}

bool Fits(FrameType type, uint64_t size) {
  switch (type) {
    case FrameType::kHeader:
      return size <= kMiB;
    case FrameType::kEntry:
      return size <= 128 * kMiB;
    case FrameType::kSnapshot:
      return size == 32;
    case FrameType::kObject:
      return size > Hash::kBytes && size <= Hash::kBytes + 1 + kPageBytes;
    case FrameType::kBlock:
      return size <= kMaxBlockBytes;
    case FrameType::kEnd:
      return size == Hash::kBytes + kSignatureBytes;
  }
  return false;
}

}  // namespace

Status CheckBundleSize(uint64_t bytes) {
  if (bytes <= kMaxBundleBytes) return OkStatus();
  return Error(v1::LIMIT_EXCEEDED, Cat("the bundle is larger than the limit of ",
                                       FormatSize(kMaxBundleBytes), "; export it without forks"));
}

Status CheckBundleStart(std::string_view start) {
  if (FormatOf(start) > 0) return OkStatus();
  if (kMagic.starts_with(start) || FormatOf(Cat(start, "\n")) > 0) {
    return Error(v1::BUNDLE_INVALID, start.empty() ? "it is empty" : "it is cut off at its start");
  }
  if (start.starts_with(kMagic)) {
    if (FormatOf(Cat(start.substr(0, start.find('\r')), "\n")) > 0) {
      return Error(v1::BUNDLE_INVALID, "its line ends were changed; copy it again, as binary");
    }
    const std::string_view rest = start.substr(kMagic.size());
    uint32_t format = 0;
    if (absl::SimpleAtoi(ToAbsl(rest.substr(0, rest.find('\n'))), &format) &&
        format > kBundleFormat) {
      return Error(v1::BUNDLE_TOO_NEW,
                   Cat("it has format ", format, ", and snapvm ", Version(), " reads up to format ",
                       kBundleFormat, "; use a newer snapvm"));
    }
  }
  const bool packed = start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd") ||
                      start.starts_with("PK\x03\x04") || start.starts_with("\xfd\x37zXZ");
  return Error(v1::BUNDLE_INVALID,
               packed ? "it is compressed or archived; unpack it first"
                      : "it is not an audit bundle; 'snapctl audit export' makes one");
}

Status ChangedBundle() {
  return FindingError(v1::Finding::CHANGED,
                      "the bundle was changed: its signature does not match it");
}

StatusOr<bool> IsSignedFile(int fd, uint64_t size_bytes, std::string_view key,
                            const std::function<Status(uint64_t)>& progress) {
  constexpr size_t kEndBytes = kFramePrefixBytes + Hash::kBytes + kSignatureBytes;
  if (size_bytes < kEndBytes) return false;
  RunningHash hash;
  std::string piece;
  for (uint64_t done = 0; done < size_bytes - kEndBytes; done += piece.size()) {
    RETURN_IF_ERROR(progress(done));
    piece.resize(std::min<uint64_t>(kPieceBytes, size_bytes - kEndBytes - done));
    RETURN_IF_ERROR(ReadExactlyAt(fd, piece, done));
    hash.Add(piece);
  }
  piece.resize(Hash::kBytes + kSignatureBytes);
  RETURN_IF_ERROR(ReadExactlyAt(fd, piece, size_bytes - piece.size()));
  const Hash whole = hash.Finish();
  return piece.starts_with(whole.bytes()) &&
         IsSigned(key, Purpose::kBundle, whole, piece.substr(Hash::kBytes));
}

FrameWriter::FrameWriter(std::function<Status(std::string_view)> sink, uint32_t format)
    : sink_(std::move(sink)), hash_(std::make_unique<RunningHash>()), buffer_(FirstLine(format)) {
  hash_->Add(buffer_);
}

FrameWriter::~FrameWriter() = default;

Status FrameWriter::Write(FrameType type, std::string_view payload) {
  if (!Fits(type, payload.size())) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("a part of ", FormatSize(payload.size()), " is too large for a bundle"));
  }
  const size_t start = buffer_.size();
  buffer_ += static_cast<char>(type);
  for (size_t i = 0; i + 1 < kFramePrefixBytes; ++i)
    buffer_ += static_cast<char>(payload.size() >> 8 * i);
  buffer_ += payload;
  if (type != FrameType::kEnd) hash_->Add(std::string_view(buffer_).substr(start));
  RETURN_IF_ERROR(CheckBundleSize(flushed_bytes_ + buffer_.size()));
  return Flush(kPieceBytes);
}

StatusOr<uint64_t> FrameWriter::Finish(const Signer& signer) {
  const Hash hash = hash_->Finish();
  RETURN_IF_ERROR(Write(FrameType::kEnd, Cat(hash.bytes(), signer.Sign(Purpose::kBundle, hash))));
  RETURN_IF_ERROR(Flush(1));
  return flushed_bytes_;
}

Status FrameWriter::Flush(size_t keep_below) {
  size_t sent = 0;
  while (buffer_.size() - sent >= keep_below) {
    const std::string_view piece = std::string_view(buffer_).substr(sent, kPieceBytes);
    RETURN_IF_ERROR(sink_(piece));
    sent += piece.size();
  }
  buffer_.erase(0, sent);
  flushed_bytes_ += sent;
  return OkStatus();
}

StatusOr<FrameReader> FrameReader::Open(int fd, uint64_t size_bytes) {
  FrameReader reader(fd, size_bytes, 0);
  ASSIGN_OR_RETURN(const std::string_view start,
                   reader.Peek(std::min<uint64_t>(size_bytes, kBundleStartBytes)));
  RETURN_IF_ERROR(CheckBundleStart(start));
  RETURN_IF_ERROR(CheckBundleSize(size_bytes));
  reader.format_ = FormatOf(start);
  reader.offset_ = FirstLine(reader.format_).size();
  return reader;
}

FrameReader::FrameReader(int fd, uint64_t size_bytes, uint64_t offset, size_t read_ahead)
    : fd_(fd), size_bytes_(size_bytes), offset_(offset), read_ahead_(read_ahead) {}

StatusOr<Frame> FrameReader::Next() {
  ASSIGN_OR_RETURN(const std::string_view prefix, Peek(kFramePrefixBytes));
  const auto type = static_cast<FrameType>(prefix[0]);
  size_t size = 0;
  for (size_t i = kFramePrefixBytes - 1; i > 0; --i)
    size = size << 8 | static_cast<uint8_t>(prefix[i]);
  if (!Fits(type, size)) {
    return FindingError(v1::Finding::DAMAGED, Cat("the bundle is damaged at byte ", offset_));
  }
  ASSIGN_OR_RETURN(const std::string_view whole, Peek(kFramePrefixBytes + size));
  return Frame{type, whole.substr(kFramePrefixBytes),
               std::exchange(offset_, offset_ + whole.size())};
}

StatusOr<std::string_view> FrameReader::Peek(size_t size) {
  if (size > size_bytes_ - offset_) {
    return FindingError(v1::Finding::CUT_OFF, Cat("the bundle is cut short: it has no end after ",
                                                  size_bytes_, " bytes"));
  }
  if (offset_ + size > buffer_offset_ + buffer_.size()) {
    buffer_.resize(std::min<uint64_t>(std::max(size, read_ahead_), size_bytes_ - offset_));
    buffer_offset_ = offset_;
    if (const Status status = ReadExactlyAt(fd_, buffer_, offset_); !status.ok()) {
      buffer_.clear();
      return status;
    }
  }
  return std::string_view(buffer_).substr(size == 0 ? 0 : offset_ - buffer_offset_, size);
}

}  // namespace snapvm::audit
