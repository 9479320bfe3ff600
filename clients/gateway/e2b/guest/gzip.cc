#include "clients/gateway/e2b/guest/gzip.h"

#include <zlib.h>

#include <memory>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kZlibPieceBytes = 128 * kKiB;
// To zlib, 16 more means gzip's header and trailer.
constexpr int kGzipWindowBits = MAX_WBITS + 16;
constexpr int kZlibMemoryLevel = 8;

class ZlibStream {
 public:
  enum Direction { kInflate, kDeflate };

  ZlibStream(Direction direction, ByteSource source)
      : direction_(direction), source_(std::move(source)) {
    const int result = direction == kInflate
                           ? inflateInit2(&zlib_, kGzipWindowBits)
                           : deflateInit2(&zlib_, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits,
                                          kZlibMemoryLevel, Z_DEFAULT_STRATEGY);
    SNAPVM_CHECK(result == Z_OK);
  }
  ZlibStream(const ZlibStream&) = delete;
  ZlibStream& operator=(const ZlibStream&) = delete;
  ~ZlibStream() { direction_ == kInflate ? inflateEnd(&zlib_) : deflateEnd(&zlib_); }

  StatusOr<std::string> Read() {
    std::string out(kZlibPieceBytes, '\0');
    zlib_.next_out = reinterpret_cast<Bytef*>(out.data());
    zlib_.avail_out = out.size();
    while (zlib_.avail_out == out.size()) {
      RETURN_IF_ERROR(Refill());
      if (member_ended_ && zlib_.avail_in == 0) break;
      if (member_ended_) inflateReset(&zlib_);
      const int result = direction_ == kInflate
                             ? inflate(&zlib_, Z_NO_FLUSH)
                             : deflate(&zlib_, source_ended_ ? Z_FINISH : Z_NO_FLUSH);
      member_ended_ = result == Z_STREAM_END;
      if (result == Z_OK || member_ended_) continue;
      return absl::InvalidArgumentError(Cat("the body is not valid gzip: ",
                                            zlib_.msg != nullptr ? zlib_.msg : "it is cut short"));
    }
    out.resize(out.size() - zlib_.avail_out);
    return out;
  }

 private:
  Status Refill() {
    if (zlib_.avail_in > 0 || source_ended_) return OkStatus();
    ASSIGN_OR_RETURN(input_, source_());
    source_ended_ = input_.empty();
    zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
    zlib_.avail_in = input_.size();
    return OkStatus();
  }

  const Direction direction_;
  const ByteSource source_;
  z_stream zlib_{};
  std::string input_;
  bool source_ended_ = false;
  bool member_ended_ = false;
};

ByteSource ThroughZlib(ZlibStream::Direction direction, ByteSource source) {
  return [stream = std::make_shared<ZlibStream>(direction, std::move(source))] {
    return stream->Read();
  };
}

}  // namespace

ByteSource Gunzip(ByteSource compressed) {
  return ThroughZlib(ZlibStream::kInflate, std::move(compressed));
}

ByteSource Gzip(ByteSource plain) { return ThroughZlib(ZlibStream::kDeflate, std::move(plain)); }

}  // namespace snapvm::gateway::envd
