#include "storage/compression.h"

#include <zstd.h>

#include <memory>

#include "base/extent.h"

namespace snapvm::storage {
namespace {

constexpr int kZstdLevel = 1;
// A table that fits the first-level cache saves a tenth of the time, for 1% more bytes. A single
// page keeps zstd's default, so that a quota counts the same for it whichever format has stored it.
constexpr int kRunHashBits = 12;

ZSTD_CCtx* Compressor() {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  return context.get();
}

ZSTD_DCtx* Decompressor() {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  return context.get();
}

}  // namespace

std::string StorePlain(std::string_view content) { return std::string(1, kPlain).append(content); }

std::string Compress(std::string_view content) {
  const size_t room = ZSTD_compressBound(content.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(1 + room);
  buffer[0] = kZstd;
  ZSTD_CCtx_setParameter(Compressor(), ZSTD_c_compressionLevel, kZstdLevel);
  ZSTD_CCtx_setParameter(Compressor(), ZSTD_c_hashLog,
                         content.size() > kPageBytes ? kRunHashBits : 0);
  const size_t size =
      ZSTD_compress2(Compressor(), buffer.get() + 1, room, content.data(), content.size());
  if (ZSTD_isError(size) != 0 || size >= content.size()) return StorePlain(content);
  return {buffer.get(), 1 + size};
}

std::optional<std::string> Decompress(std::string_view value, size_t size_bytes) {
  if (value.starts_with(kPlain) && value.size() == 1 + size_bytes) {
    return std::string(value.substr(1));
  }
  if (!value.starts_with(kZstd)) return std::nullopt;
  std::string content(size_bytes, '\0');
  const size_t size = ZSTD_decompressDCtx(Decompressor(), content.data(), content.size(),
                                          value.data() + 1, value.size() - 1);
  if (size != size_bytes) return std::nullopt;
  return content;
}

}  // namespace snapvm::storage
