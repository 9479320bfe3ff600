#include "server/transcript/decompress.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/transcript/limits.h"

namespace snapvm::server::transcript {
namespace {

constexpr size_t kInflateStepBytes = 64 * kKiB;
constexpr int kMaxZstdWindowLog = 26;

enum class Progress { kMore, kDone, kBroken };

// `step(buffer, size)` fills the buffer, and sets `size` to how far.
template <typename Step>
Decompressed Drain(size_t limit_bytes, const Step& step) {
  Decompressed out;
  std::string buffer(kInflateStepBytes, '\0');
  for (;;) {
    size_t size = buffer.size();
    const Progress progress = step(buffer.data(), size);
    if (out.bytes.size() + size > limit_bytes) {
      out.problem = Cat("is over ", FormatSize(limit_bytes), " once decompressed");
      return out;
    }
    out.bytes.append(buffer, 0, size);
    if (progress == Progress::kBroken) out.problem = "could not be decompressed to its end";
    if (progress != Progress::kMore) return out;
  }
}

Decompressed Inflate(std::string_view bytes) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) return {"", "could not be decompressed"};
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  return Drain(MaxDecompressedBytes(bytes.size()), [&](char* buffer, size_t& size) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer);
    stream.avail_out = size;
    int result = inflate(&stream, Z_NO_FLUSH);
    size -= stream.avail_out;
    // A gzip file may have several members.
    if (result == Z_STREAM_END && stream.avail_in > 0) result = inflateReset(&stream);
    if (result == Z_OK) return Progress::kMore;
    return result == Z_STREAM_END ? Progress::kDone : Progress::kBroken;
  });
}

Decompressed Unzstd(std::string_view bytes) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  if (!context) return {"", "could not be decompressed"};
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kMaxZstdWindowLog);
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  return Drain(MaxDecompressedBytes(bytes.size()), [&](char* buffer, size_t& size) {
    ZSTD_outBuffer out{buffer, size, 0};
    const size_t wanted = ZSTD_decompressStream(context.get(), &out, &in);
    size = out.pos;
    if (ZSTD_isError(wanted) != 0) return Progress::kBroken;
    if (in.pos < in.size || (wanted > 0 && out.pos == out.size)) return Progress::kMore;
    return wanted == 0 ? Progress::kDone : Progress::kBroken;
  });
}

}  // namespace

Decompressed Decompress(std::string_view bytes, std::string_view encoding) {
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(encoding)));
  if (name.empty() || name == "identity" || bytes.empty()) return {std::string(bytes), ""};
  if (name == "gzip" || name == "x-gzip" || name == "deflate") return Inflate(bytes);
  if (name == "zstd") return Unzstd(bytes);
  return {"", Cat("has the Content-Encoding ", Quoted(encoding), ", which is not supported")};
}

}  // namespace snapvm::server::transcript
