// Bytes that are read once, from first to last, and the filters that an import puts on them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

struct evp_md_ctx_st;

namespace snapvm::snapshot {

// Each call gives the next piece, which is valid until the next call. The end is an empty piece,
// however often it is asked for.
using Stream = std::function<StatusOr<std::string_view>()>;

// Undoes gzip, zstd, xz or bzip2, going by the first piece, and passes anything else through.
// Checks the format's own checksums, and that the input is whole.
Stream Decompress(Stream input);

// Whether `head`, the start of a stream, is something that Decompress would undo.
bool IsCompressed(std::string_view head);

bool IsAllZeros(std::string_view bytes);

// Whether `text` is "sha256:HEX" or "sha512:HEX", with the right count of lower-case digits.
bool IsDigest(std::string_view text);

// Checks content against a digest.
class DigestCheck {
 public:
  // `expected` must pass IsDigest.
  explicit DigestCheck(std::string expected);

  void Add(std::string_view bytes);

  // IMAGE_INVALID unless all that was added has the expected digest. Call it once.
  Status Finish();

 private:
  std::string expected_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace snapvm::snapshot
