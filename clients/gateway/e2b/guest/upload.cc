// POST /files. Each file is a step, and appears whole or not at all.
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "clients/gateway/e2b/guest/creation.h"
#include "clients/gateway/e2b/guest/gzip.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "clients/gateway/e2b/guest/multipart.h"
#include "clients/gateway/e2b/guest/transfer.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxFormParts = 10'000;
// A stream from the SDK may wait on whatever feeds it. The guest waits as long.
constexpr Duration kUploadPatience = std::chrono::minutes(10);

StatusOr<ByteSource> DecodedBody(const Call& call) {
  const ByteSource body = [&call] { return call.http().ReadBody(kUploadPatience); };
  const std::string coding = absl::AsciiStrToLower(call.Header("Content-Encoding"));
  if (coding.empty() || coding == "identity") return body;
  if (coding == "gzip") return Gunzip(body);
  return absl::InvalidArgumentError(Cat("Content-Encoding must be gzip, not ", Quoted(coding)));
}

class Upload {
 public:
  Upload(Call& call, const Transfer& transfer)
      : call_(call), transfer_(transfer), files_(transfer.sandbox, transfer.user) {}

  Status Run() {
    for (const auto& [name, value] : call_.http().request().headers.fields()) {
      if (absl::StartsWithIgnoreCase(name, "X-Metadata-")) return NotImplemented("file metadata");
    }
    ASSIGN_OR_RETURN(HeaderValue type, HeaderValue::Parse(call_.Header("Content-Type")));
    ASSIGN_OR_RETURN(const ByteSource body, DecodedBody(call_));
    const std::string path = call_.Parameter("path").value_or("");
    if (type.type == "application/octet-stream") {
      RETURN_IF_ERROR(WriteOne(path, body));
    } else if (type.type == "multipart/form-data") {
      RETURN_IF_ERROR(WriteForm(path, body, type.parameters["boundary"]));
    } else {
      return absl::InvalidArgumentError(
          Cat("Content-Type must be multipart/form-data or application/octet-stream, not ",
              Quoted(type.type)));
    }
    return call_.http().Respond(200, {{"Content-Type", "application/json"}},
                                Cat("[", entries_, "]"));
  }

 private:
  Status WriteForm(const std::string& path, const ByteSource& body, const std::string& boundary) {
    ASSIGN_OR_RETURN(MultipartReader form, MultipartReader::Create(body, boundary));
    for (size_t parts = 0;; ++parts) {
      ASSIGN_OR_RETURN(const std::optional<FormPart> part, form.NextPart());
      if (!part) break;
      if (parts == kMaxFormParts) {
        return Error(v1::LIMIT_EXCEEDED, Cat("a form has at most ", kMaxFormParts, " parts"));
      }
      if (part->name != "file") continue;
      RETURN_IF_ERROR(WriteOne(path.empty() ? part->filename : path, [&] { return form.Read(); }));
    }
    if (written_.empty()) return absl::InvalidArgumentError("the form has no part named 'file'");
    // gzip's checksum is at the end, and the connection can be used again only from there.
    while (true) {
      ASSIGN_OR_RETURN(const std::string rest, body());
      if (rest.empty()) return OkStatus();
    }
  }

  Status WriteOne(const std::string& given, const ByteSource& content) {
    ASSIGN_OR_RETURN(const TransferPath file, ResolveTransferPath(transfer_, files_, given));
    if (!written_.insert(file.absolute).second) {
      return absl::InvalidArgumentError(Cat("you cannot upload multiple files to the same path ",
                                            Quoted(file.absolute), "; only the first was written"));
    }
    const Json entry = {
        {"name", BaseName(file.absolute)}, {"path", file.absolute}, {"type", "file"}};
    entries_ += Cat(entries_.empty() ? "" : ",", Dump(entry));
    RETURN_IF_ERROR(call_.Reserve(entries_.size()));

    Creation creation{.user = transfer_.user};
    if (!transfer_.is_signed) {
      ASSIGN_OR_RETURN(creation, PlanCreation(files_, file.path));
    }
    v1::WriteFileRequest::Start start;
    start.set_session(transfer_.sandbox.id());
    *start.mutable_file() = MakeGuestPath(file.path, creation.user);
    ASSIGN_OR_RETURN(GuestFileWriter writer, transfer_.sandbox.daemon.WriteFile(start));
    while (true) {
      ASSIGN_OR_RETURN(const std::string piece, content());
      if (piece.empty()) break;
      RETURN_IF_ERROR(writer.Write(piece));
    }
    RETURN_IF_ERROR(writer.Finish().status());
    return FinishCreation(files_, creation);
  }

  Call& call_;
  const Transfer& transfer_;
  GuestFiles files_;
  std::set<std::string> written_;
  std::string entries_;
};

}  // namespace

Status UploadFiles(Call& call) {
  ASSIGN_OR_RETURN(const Transfer transfer, Transfer::Open(call, Transfer::kWrite));
  return ExplainFailure(transfer.sandbox, Upload(call, transfer).Run());
}

}  // namespace snapvm::gateway::envd
