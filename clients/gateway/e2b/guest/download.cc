// GET /files.
#include "absl/strings/match.h"
#include "base/text.h"
#include "clients/gateway/e2b/guest/byte_range.h"
#include "clients/gateway/e2b/guest/gzip.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "clients/gateway/e2b/guest/transfer.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

// A file's size may change as it is read, and in /proc is never right. So only a file that fits in
// this is sent with a length.
constexpr size_t kWholeFileBytes = 256 * kKiB;

Status SendContent(Exchange& http, int status, Headers headers, const ByteSource& content,
                   std::optional<uint64_t> length) {
  std::string piece;
  while (piece.size() < kWholeFileBytes) {
    ASSIGN_OR_RETURN(const std::string more, content());
    if (more.empty() && length.value_or(piece.size()) == piece.size()) {
      return http.Respond(status, std::move(headers), piece);
    }
    if (more.empty()) return absl::AbortedError("the file changed while it was read");
    piece += more;
  }
  RETURN_IF_ERROR(http.Begin(status, std::move(headers), length));
  while (!piece.empty()) {
    RETURN_IF_ERROR(http.Write(piece));
    ASSIGN_OR_RETURN(piece, content());
  }
  return http.End();
}

Status SendFile(Call& call, const Transfer& transfer, GuestFiles& files, const TransferPath& file) {
  const bool user_is_bound =
      !call.Parameter("username").value_or("").empty() || !file.path.starts_with('/');
  const std::string user = transfer.is_signed && user_is_bound ? transfer.user : kRoot;
  // The guest chose the content, so no browser may show it.
  Headers headers = {
      {"Content-Type", "application/octet-stream"},
      {"Content-Disposition",
       "attachment; filename*=UTF-8''" + PercentEncode(BaseName(file.absolute).substr(0, 255))},
      {"Accept-Ranges", "bytes"}};
  v1::ReadFileRequest request;
  request.set_session(transfer.sandbox.id());
  *request.mutable_file() = MakeGuestPath(file.path, user);

  std::optional<ByteRange> range;
  // We give no validator, so none that a client has can match.
  if (!call.Header("Range").empty() && call.Header("If-Range").empty()) {
    ASSIGN_OR_RETURN(const v1::FileInfo info, files.Stat(file.path, kFollow, user));
    const uint64_t size = info.size_bytes();
    if (size > 0) range = ParseByteRange(call.Header("Range"), size);
    if (range && range->size_bytes == 0) {
      call.http().default_headers().Set("Content-Range", Cat("bytes */", size));
      return WithHttpStatus(416, absl::OutOfRangeError(Cat("the file has only ", size, " bytes")));
    }
    if (range) {
      request.set_offset(range->offset);
      request.set_limit_bytes(range->size_bytes);
      headers.Set("Content-Range", Cat("bytes ", range->offset, "-",
                                       range->offset + range->size_bytes - 1, "/", size));
    }
  }

  ASSIGN_OR_RETURN(GuestFileReader reader, transfer.sandbox.daemon.ReadFile(request));
  ByteSource content = [&reader] { return reader.Read(); };
  if (range) return SendContent(call.http(), 206, std::move(headers), content, range->size_bytes);
  // Every client lists gzip among others, and compressing is slower than a local network. The SDKs'
  // option asks for it alone.
  if (absl::EqualsIgnoreCase(call.Header("Accept-Encoding"), "gzip")) {
    headers.Set("Content-Encoding", "gzip");
    content = Gzip(std::move(content));
  }
  return SendContent(call.http(), 200, std::move(headers), content, std::nullopt);
}

Status Download(Call& call, const Transfer& transfer) {
  GuestFiles files(transfer.sandbox, transfer.user);
  ASSIGN_OR_RETURN(const TransferPath file,
                   ResolveTransferPath(transfer, files, call.Parameter("path").value_or("")));
  const Status status = SendFile(call, transfer, files, file);
  if (!IsMissing(status)) return status;
  return Error(v1::FILE_NOT_FOUND, Cat("path ", Quoted(file.absolute), " does not exist"));
}

}  // namespace

Status DownloadFile(Call& call) {
  ASSIGN_OR_RETURN(const Transfer transfer, Transfer::Open(call, Transfer::kRead));
  return ExplainFailure(transfer.sandbox, Download(call, transfer));
}

}  // namespace snapvm::gateway::envd
