#include "snapvm/audit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "audit/bundle.h"
#include "clients/cpp/lists.h"
#include "clients/cpp/streams.h"
#include "filetree/atomic_file.h"
#include "proto/errors.h"

namespace snapvm {
namespace {

constexpr size_t kPieceBytes = 256 * kKiB;

void Report(const AuditProgress& on_progress, std::string_view stage, uint64_t done,
            uint64_t total) {
  if (!on_progress) return;
  v1::Progress progress;
  progress.set_stage(std::string(stage));
  progress.set_done_bytes(done);
  progress.set_total_bytes(total);
  on_progress(progress);
}

// Nothing unless it is a regular file.
StatusOr<std::optional<uint64_t>> SizeOf(int fd) {
  struct stat file {};
  if (fstat(fd, &file) != 0) return ErrnoError("read the bundle");
  if (S_ISDIR(file.st_mode)) return Error(v1::BUNDLE_INVALID, "it is a directory, not a bundle");
  return S_ISREG(file.st_mode) ? std::optional<uint64_t>(file.st_size) : std::nullopt;
}

// Passes on all that `fd` reads, with how much has come before it.
Status ReadPieces(int fd, const std::function<Status(std::string_view, uint64_t)>& take) {
  std::string buffer(kPieceBytes, '\0');
  for (uint64_t offset = 0;;) {
    ASSIGN_OR_RETURN(const size_t size, ReadSome(fd, buffer));
    if (size == 0) return OkStatus();
    const std::string_view piece(buffer.data(), size);
    if (offset == 0 && size >= audit::kBundleStartBytes) {
      RETURN_IF_ERROR(audit::CheckBundleStart(piece.substr(0, audit::kBundleStartBytes)));
    }
    RETURN_IF_ERROR(audit::CheckBundleSize(offset + size));
    RETURN_IF_ERROR(take(piece, std::exchange(offset, offset + size)));
  }
}

StatusOr<v1::Bundle> Export(sdk::Transport& transport, const v1::ExportBundleRequest& request,
                            const std::function<Status(std::string_view)>& write,
                            const AuditProgress& on_progress) {
  using Download = sdk::Download<v1::ExportBundleResponse>;
  ASSIGN_OR_RETURN(Download download,
                   Download::Open(transport, "AuditService/ExportBundle", request));
  for (uint64_t size = 0;;) {
    ASSIGN_OR_RETURN(const std::optional<v1::ExportBundleResponse> response, download.Next());
    if (response && response->has_bundle() && response->bundle().size_bytes() == size) {
      return response->bundle();
    }
    if (!response || response->has_bundle()) return sdk::ProtocolError("a bundle ended early");
    size += response->data().size();
    RETURN_IF_ERROR(audit::CheckBundleSize(size));
    RETURN_IF_ERROR(write(response->data()));
    Report(on_progress, "Exporting", size, 0);
  }
}

}  // namespace

StatusOr<v1::SigningKey> AuditClient::GetSigningKey() const {
  return transport_->Unary<v1::SigningKey>("AuditService/GetSigningKey", v1::GetSigningKeyRequest(),
                                           transport_->Query());
}

StatusOr<v1::Verification> AuditClient::VerifyRecord(const v1::VerifyRecordRequest& request) const {
  return transport_->Unary<v1::Verification>("AuditService/VerifyRecord", request,
                                             transport_->Work());
}

StatusOr<std::vector<v1::Event>> AuditClient::ListDaemonEvents(
    v1::ListDaemonEventsRequest request) const {
  return sdk::ListAll(*transport_, "AuditService/ListDaemonEvents", std::move(request),
                      &v1::ListDaemonEventsResponse::mutable_events, transport_->Query());
}

StatusOr<v1::Hold> AuditClient::PlaceHold(const v1::PlaceHoldRequest& request) const {
  return transport_->Unary<v1::Hold>("HoldService/PlaceHold", request, transport_->Work());
}

StatusOr<v1::ReleaseHoldResponse> AuditClient::ReleaseHold(
    const v1::ReleaseHoldRequest& request) const {
  return transport_->Unary<v1::ReleaseHoldResponse>("HoldService/ReleaseHold", request,
                                                    transport_->Work());
}

StatusOr<std::vector<v1::Hold>> AuditClient::ListHolds(v1::ListHoldsRequest request) const {
  return sdk::ListAll(*transport_, "HoldService/ListHolds", std::move(request),
                      &v1::ListHoldsResponse::mutable_holds, transport_->Query());
}

StatusOr<v1::Bundle> AuditClient::ExportBundle(const v1::ExportBundleRequest& request,
                                               const std::string& path,
                                               const AuditProgress& on_progress) const {
  std::error_code ignored;
  const std::filesystem::path place(path);
  const std::filesystem::file_status there = std::filesystem::status(place, ignored);
  if (!place.has_filename() || (exists(there) && !is_regular_file(there))) {
    return absl::InvalidArgumentError(
        Cat("cannot write ", Quoted(path), ": it is not a regular file; name one"));
  }
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(place.has_parent_path() ? place.parent_path() : ".",
                                                O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(auto file, filetree::AtomicFile::Create(directory.get(), path));
  const auto write = [&](std::string_view data) { return file.Append(data); };
  ASSIGN_OR_RETURN(v1::Bundle bundle, Export(*transport_, request, write, on_progress));
  if (fsync(file.fd()) != 0) return ErrnoError("sync the bundle");
  RETURN_IF_ERROR(file.Commit(directory.get(), place.filename()));
  if (fsync(directory.get()) != 0) return ErrnoError("sync the bundle's directory");
  return bundle;
}

StatusOr<v1::Bundle> AuditClient::ExportBundle(const v1::ExportBundleRequest& request, int fd,
                                               const AuditProgress& on_progress) const {
  const auto write = [fd](std::string_view data) { return WriteAll(fd, data); };
  return Export(*transport_, request, write, on_progress);
}

StatusOr<v1::BundleImport> AuditClient::ImportBundle(int fd, const v1::Trust& trust,
                                                     const AuditProgress& on_progress) const {
  ASSIGN_OR_RETURN(const std::optional<uint64_t> size, SizeOf(fd));
  v1::ImportBundleRequest request;
  *request.mutable_start()->mutable_trust() = trust;
  request.mutable_start()->set_size_bytes(size.value_or(0));
  ASSIGN_OR_RETURN(const std::shared_ptr<sdk::Call> call,
                   transport_->Open("AuditService/ImportBundle", request, /*last=*/false));
  // If the daemon ends the call early, its answer says why.
  bool ended = false;
  const Status sent = ReadPieces(fd, [&](std::string_view piece, uint64_t offset) {
    Report(on_progress, "Sending", offset, size.value_or(0));
    request.set_data(std::string(piece));
    ended = !call->Write(request, /*last=*/false, transport_->WorkDeadline());
    return ended ? absl::CancelledError() : OkStatus();
  });
  if (!ended) {
    RETURN_IF_ERROR(sent);
    request.set_finish(true);
    call->Write(request, /*last=*/true, transport_->WorkDeadline());
  }
  for (v1::ImportBundleResponse response;;) {
    ASSIGN_OR_RETURN(const bool more, call->Read(response, transport_->WorkDeadline()));
    if (!more) return sdk::ProtocolError("an import ended with no result");
    if (response.has_result()) return response.result();
    if (on_progress && response.has_progress()) on_progress(response.progress());
  }
}

StatusOr<v1::Verification> VerifyBundle(int fd, const v1::Trust& trust,
                                        const AuditProgress& on_progress) {
  const char* variable = std::getenv("TMPDIR");
  const std::string scratch = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  ASSIGN_OR_RETURN(const std::optional<uint64_t> known_size, SizeOf(fd));
  uint64_t size = known_size.value_or(0);
  Fd copy;
  if (!known_size) {
    ASSIGN_OR_RETURN(copy, MakeScratchFile(scratch));
    RETURN_IF_ERROR(ReadPieces(fd, [&](std::string_view piece, uint64_t offset) {
      size = offset + piece.size();
      Report(on_progress, "Reading", size, 0);
      return WriteAllAt(copy.get(), piece, offset);
    }));
  }
  audit::BundleReader bundle(copy.valid() ? copy.get() : fd, size, audit::IndexFilesIn(scratch));
  return bundle.Verify(trust, [&](std::string_view stage, uint64_t done, uint64_t total) {
    Report(on_progress, stage, done, total);
    return OkStatus();
  });
}

}  // namespace snapvm
