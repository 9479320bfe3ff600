#include "storage/remote/sealer.h"

#include <sodium.h>
#include <zstd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::storage {
namespace {

constexpr char kFormatPath[] = "format";
constexpr char kFormatPrefix[] = "snapvm bucket ";
constexpr char kCipher[] = "xchacha20poly1305 ";
constexpr size_t kBucketIdBytes = 16;
constexpr size_t kNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
constexpr size_t kTagBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;
constexpr int kCompressionLevel = 3;

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* WritableBytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

std::string Compress(std::string_view content) {
  std::string frame(ZSTD_compressBound(content.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), kCompressionLevel);
  SNAPVM_CHECK(ZSTD_isError(size) == 0);
  frame.resize(size);
  return frame;
}

std::optional<std::string> Decompress(std::string_view frame, uint64_t max_bytes) {
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > max_bytes) return std::nullopt;  // As are the values for "unknown" and "error".
  std::string content(size, '\0');
  if (ZSTD_decompress(content.data(), size, frame.data(), frame.size()) != size)
    return std::nullopt;
  return content;
}

// Tells a wrong key from damage, and nothing about the key.
std::string KeyCheck(const std::string& bucket_id, const std::string& key) {
  return Hex(ObjectId::Of(Cat("snapvm key check ", bucket_id, key)).bytes());
}

}  // namespace

Status CheckBucketFormat(uint32_t format) {
  if (format <= kBucketFormat) return OkStatus();
  return Error(v1::REMOTE_TOO_NEW, Cat("the bucket has format ", format,
                                       ", and this release reads up to ", kBucketFormat));
}

std::string Sealer::Seal(std::string_view path, std::string_view content) const {
  const std::string place = PlaceOf(path);
  const std::string frame = Compress(content);
  if (key_.empty()) return Cat(frame, ObjectId::Of(place + frame).bytes());
  SNAPVM_CHECK(sodium_init() >= 0);
  std::string sealed = RandomBytes(kNonceBytes);
  sealed.resize(kNonceBytes + frame.size() + kTagBytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(WritableBytes(sealed) + kNonceBytes, nullptr,
                                             Bytes(frame), frame.size(), Bytes(place), place.size(),
                                             nullptr, Bytes(sealed), Bytes(key_));
  return sealed;
}

StatusOr<std::string> Sealer::Open(std::string_view path, std::string_view sealed,
                                   uint64_t max_bytes) const {
  const std::string place = PlaceOf(path);
  std::string frame;
  bool whole = false;
  if (key_.empty() && sealed.size() > ObjectId::kBytes) {
    frame = sealed.substr(0, sealed.size() - ObjectId::kBytes);
    whole = sealed.ends_with(ObjectId::Of(place + frame).bytes());
  } else if (!key_.empty() && sealed.size() > kNonceBytes + kTagBytes) {
    SNAPVM_CHECK(sodium_init() >= 0);
    frame.resize(sealed.size() - kNonceBytes - kTagBytes);
    whole = crypto_aead_xchacha20poly1305_ietf_decrypt(
                WritableBytes(frame), nullptr, nullptr, Bytes(sealed) + kNonceBytes,
                sealed.size() - kNonceBytes, Bytes(place), place.size(), Bytes(sealed),
                Bytes(key_)) == 0;
  }
  std::optional<std::string> content = whole ? Decompress(frame, max_bytes) : std::nullopt;
  if (content) return *std::move(content);
  return BucketDamaged(path, "fails its check");
}

std::string Sealer::FormatFile() const {
  return Cat(kFormatPrefix, kBucketFormat, "\n", bucket_id_, "\n",
             key_.empty() ? "plain" : kCipher + KeyCheck(bucket_id_, key_), "\n");
}

StatusOr<Sealer> Sealer::FromFormatFile(std::string_view file, const std::string& key) {
  const std::vector<std::string> lines = absl::StrSplit(ToAbsl(file), '\n');
  absl::string_view number = lines[0];
  uint32_t format = 0;
  if (!absl::ConsumePrefix(&number, kFormatPrefix) || !absl::SimpleAtoi(number, &format)) {
    return Error(v1::REMOTE_REFUSED,
                 "its file 'format' is not snapvm's; give a prefix that nothing else uses");
  }
  RETURN_IF_ERROR(CheckBucketFormat(format));
  if (lines.size() != 4 || lines[1].size() != 2 * kBucketIdBytes ||
      lines[1].find_first_not_of("0123456789abcdef") != std::string::npos ||
      (lines[2] != "plain" && !lines[2].starts_with(kCipher))) {
    return BucketDamaged(kFormatPath, "is malformed");
  }
  Sealer sealer(lines[1], key);
  if (sealer.FormatFile() == file) return sealer;
  return Error(v1::REMOTE_KEY_WRONG,
               lines[2] == "plain" ? "the bucket is not encrypted; give no key, or another prefix"
               : key.empty()       ? "the bucket is encrypted; give its key"
                                   : "the encryption key is not the bucket's");
}

std::string Sealer::PlaceOf(std::string_view path) const {
  return Cat(bucket_id_, " ", path, "\n");
}

StatusOr<Sealer> OpenOrInitBucket(Bucket& bucket, const std::string& key, Transfer& transfer) {
  ASSIGN_OR_RETURN(std::optional<std::string> file, bucket.Read(kFormatPath, 4 * kKiB, transfer));
  if (!file) {
    const Sealer ours(Hex(RandomBytes(kBucketIdBytes)), key);
    RETURN_IF_ERROR(bucket.Create(kFormatPath, ours.FormatFile(), transfer).status());
    ASSIGN_OR_RETURN(file, bucket.Read(kFormatPath, 4 * kKiB, transfer));
    if (!file) return BucketDamaged(kFormatPath, "is missing just after it was written");
  }
  ASSIGN_OR_RETURN(Sealer sealer, Sealer::FromFormatFile(*file, key));
  // Credentials that may only read are refused here, and can do no harm.
  const StatusOr<bool> replaced = bucket.Create(kFormatPath, *file, transfer);
  if (ReasonOf(replaced.status()) != v1::REMOTE_REFUSED) RETURN_IF_ERROR(replaced.status());
  if (!replaced.value_or(false)) return sealer;
  return Error(v1::REMOTE_REFUSED,
               "the server ignores 'If-None-Match' on writes, so two hosts could both own a "
               "session; use one that has conditional writes");
}

}  // namespace snapvm::storage
