// The compression libraries are called directly: libarchive's filters skip gzip's checksum and put
// no bound on the memory that xz asks for.
#include "snapshot/import/stream.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <openssl/evp.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cstring>
#include <span>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "snapshot/import/meter.h"

namespace snapvm::snapshot {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxWindowLog = 28;
constexpr uint64_t kMaxWindowBytes = uint64_t{1} << kMaxWindowLog;

Status Damaged(std::string_view format) {
  return InvalidImage(Cat("its ", format, " data is damaged; make or fetch the archive again"));
}

Status WindowTooLarge() {
  return ImageTooLarge(Cat("decompressing it needs more than the limit of ",
                           FormatSize(kMaxWindowBytes),
                           " of memory; compress it at a lower level"));
}

// Decodes one frame. A file may be several, one after another.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Drops what it has read from the front of `in`, and what it has filled from the front of `out`.
  // True at the end of the frame.
  virtual StatusOr<bool> Step(std::string_view& in, std::span<char>& out) = 0;
};

// zlib, liblzma and libbz2 name their cursors alike.
template <typename State, typename Function>
auto StepWith(State& state, std::string_view& in, std::span<char>& out, Function function) {
  state.next_in = reinterpret_cast<decltype(state.next_in)>(const_cast<char*>(in.data()));
  state.avail_in = in.size();
  state.next_out = reinterpret_cast<decltype(state.next_out)>(out.data());
  state.avail_out = out.size();
  const auto result = function();
  in.remove_prefix(in.size() - state.avail_in);
  out = out.last(state.avail_out);
  return result;
}

class GzipDecoder : public Decoder {
 public:
  GzipDecoder() { SNAPVM_CHECK(inflateInit2(&state_, 16 + MAX_WBITS) == Z_OK); }
  ~GzipDecoder() override { inflateEnd(&state_); }

  StatusOr<bool> Step(std::string_view& in, std::span<char>& out) override {
    const int result = StepWith(state_, in, out, [&] { return inflate(&state_, Z_NO_FLUSH); });
    if (result != Z_OK && result != Z_BUF_ERROR && result != Z_STREAM_END) return Damaged("gzip");
    return result == Z_STREAM_END;
  }

 private:
  z_stream state_{};
};

class XzDecoder : public Decoder {
 public:
  XzDecoder() { SNAPVM_CHECK(lzma_stream_decoder(&state_, kMaxWindowBytes, 0) == LZMA_OK); }
  ~XzDecoder() override { lzma_end(&state_); }

  StatusOr<bool> Step(std::string_view& in, std::span<char>& out) override {
    const lzma_ret result = StepWith(state_, in, out, [&] { return lzma_code(&state_, LZMA_RUN); });
    if (result == LZMA_MEMLIMIT_ERROR) return WindowTooLarge();
    if (result != LZMA_OK && result != LZMA_STREAM_END) return Damaged("xz");
    return result == LZMA_STREAM_END;
  }

 private:
  lzma_stream state_{};
};

class Bzip2Decoder : public Decoder {
 public:
  Bzip2Decoder() { SNAPVM_CHECK(BZ2_bzDecompressInit(&state_, 0, 0) == BZ_OK); }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&state_); }

  StatusOr<bool> Step(std::string_view& in, std::span<char>& out) override {
    const int result = StepWith(state_, in, out, [&] { return BZ2_bzDecompress(&state_); });
    if (result != BZ_OK && result != BZ_STREAM_END) return Damaged("bzip2");
    return result == BZ_STREAM_END;
  }

 private:
  bz_stream state_{};
};

class ZstdDecoder : public Decoder {
 public:
  ZstdDecoder() {
    SNAPVM_CHECK(state_ != nullptr);
    ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax, kMaxWindowLog);
  }

  StatusOr<bool> Step(std::string_view& in, std::span<char>& out) override {
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer target{out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(state_.get(), &target, &source);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      return WindowTooLarge();
    }
    if (ZSTD_isError(result)) return Damaged("zstd");
    in.remove_prefix(source.pos);
    out = out.subspan(target.pos);
    return result == 0;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

using DecoderFactory = std::unique_ptr<Decoder> (*)();

template <typename Kind>
std::unique_ptr<Decoder> Make() {
  return std::make_unique<Kind>();
}

// Null if `head` is not compressed.
DecoderFactory FactoryFor(std::string_view head) {
  const auto has = [&](size_t offset, std::string_view magic) {
    return head.size() >= offset && head.substr(offset).starts_with(magic);
  };
  if (has(0, "\x1f\x8b\x08")) return Make<GzipDecoder>;
  if (has(0, "\xfd\x37zXZ\0"sv)) return Make<XzDecoder>;
  if (has(0, "BZh") && has(4, "1AY&SY")) return Make<Bzip2Decoder>;
  const bool skippable_frame = has(1, "\x2a\x4d\x18") && (head[0] & 0xf0) == 0x50;
  if (has(0, "\x28\xb5\x2f\xfd") || skippable_frame) return Make<ZstdDecoder>;
  return nullptr;
}

class Decompressor {
 public:
  explicit Decompressor(Stream input) : input_(std::move(input)) {}

  StatusOr<std::string_view> Next() {
    if (!started_) {
      started_ = true;
      RETURN_IF_ERROR(Refill());
      factory_ = FactoryFor(pending_);
    }
    if (factory_ != nullptr) return Decode();
    RETURN_IF_ERROR(Refill());
    return std::exchange(pending_, {});
  }

 private:
  Status Refill() {
    if (!pending_.empty()) return OkStatus();
    ASSIGN_OR_RETURN(pending_, input_());
    return OkStatus();
  }

  StatusOr<std::string_view> Decode() {
    std::span<char> room(buffer_);
    while (!room.empty()) {
      RETURN_IF_ERROR(Refill());
      const bool input_ended = pending_.empty();
      if (decoder_ == nullptr) {
        if (input_ended) break;
        // Zeros may follow a frame, as padding.
        pending_.remove_prefix(std::min(pending_.find_first_not_of('\0'), pending_.size()));
        if (pending_.empty()) continue;
        decoder_ = factory_();
      }
      const size_t room_before = room.size();
      ASSIGN_OR_RETURN(const bool frame_ended, decoder_->Step(pending_, room));
      if (frame_ended) {
        decoder_.reset();
      } else if (input_ended && room.size() == room_before) {
        return InvalidImage("its compressed data is cut short; make or fetch the archive again");
      }
    }
    return std::string_view(buffer_.data(), buffer_.size() - room.size());
  }

  Stream input_;
  std::string_view pending_;
  bool started_ = false;
  DecoderFactory factory_ = nullptr;
  std::unique_ptr<Decoder> decoder_;  // Null between frames.
  std::vector<char> buffer_ = std::vector<char>(256 * kKiB);
};

}  // namespace

Stream Decompress(Stream input) {
  return [state = std::make_shared<Decompressor>(std::move(input))] { return state->Next(); };
}

bool IsCompressed(std::string_view head) { return FactoryFor(head) != nullptr; }

bool IsAllZeros(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

bool IsDigest(std::string_view text) {
  constexpr size_t kPrefix = "sha256:"sv.size();
  return ((text.starts_with("sha256:") && text.size() == kPrefix + 64) ||
          (text.starts_with("sha512:") && text.size() == kPrefix + 128)) &&
         text.find_first_not_of("0123456789abcdef", kPrefix) == std::string_view::npos;
}

DigestCheck::DigestCheck(std::string expected)
    : expected_(std::move(expected)), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  SNAPVM_CHECK(IsDigest(expected_) && context_ != nullptr);
  const EVP_MD* algorithm = expected_.starts_with("sha256:") ? EVP_sha256() : EVP_sha512();
  SNAPVM_CHECK(EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

void DigestCheck::Add(std::string_view bytes) {
  SNAPVM_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

Status DigestCheck::Finish() {
  unsigned char sum[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  SNAPVM_CHECK(EVP_DigestFinal_ex(context_.get(), sum, &size) == 1);
  if (expected_.ends_with(Hex({reinterpret_cast<char*>(sum), size}))) return OkStatus();
  return InvalidImage(Cat("its content does not match the digest ", expected_,
                          "; make or fetch the archive again"));
}

}  // namespace snapvm::snapshot
