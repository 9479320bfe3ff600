#include "clients/gateway/e2b/templates/uploads.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/sha256.h"
#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/record.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::gateway {
namespace {

constexpr char kUploadDirectory[] = "/e2b-uploads/";
constexpr char kUploadOwner[] = "0";
constexpr uint64_t kMaxUploadBytes = 8 * kGiB;
constexpr uint64_t kUploadDiskBytes = 32 * kGiB;
constexpr std::chrono::hours kUploadLinkLifetime(1);
// A store is never prolonged, so that old archives go. It takes new ones only while it will outlast
// a build that waits for as long as it may, and then runs for as long as it may.
constexpr std::chrono::hours kUploadStoreLifetime(6);
constexpr Duration kLeastStoreTimeLeft = 2 * kBuildTimeLimit + std::chrono::minutes(10);

v1::GuestPath UploadPath(const std::string& hash) {
  v1::GuestPath file;
  file.set_path(kUploadDirectory + hash);
  file.set_user(kUploadOwner);
  return file;
}

// The newest comes first.
StatusOr<std::vector<v1::Session>> ListUploadStores(const Caller& caller) {
  ASSIGN_OR_RETURN(std::vector<v1::Session> stores, ListBuildSessions(caller, kUploadSession));
  std::erase_if(stores, IsPausedSandbox);
  std::ranges::sort(stores, std::greater(),
                    [](const v1::Session& store) { return Between({}, store.create_time()); });
  return stores;
}

StatusOr<v1::Session> OpenUploadStore(const Caller& caller) {
  ASSIGN_OR_RETURN(const std::vector<v1::Session> stores, ListUploadStores(caller));
  if (!stores.empty() && Between(TimestampNow(), stores[0].expire_time()) > kLeastStoreTimeLeft) {
    return stores[0];
  }
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request,
                   StorageSessionRequest(caller, kUploadSession, kUploadStoreLifetime));
  // The SDKs ask for all of a build's links at once. This lets those calls share one store.
  request.set_request_id(Cat("e2b-uploads-", TimestampNow().seconds() / 60));
  StatusOr<v1::Session> store = caller.daemon.CreateSession(request);
  if (store.ok()
          ? !IsLive(*store) || IsPausedSandbox(*store)
          : absl::IsNotFound(store.status()) || ReasonOf(store.status()) == v1::REQUEST_ID_REUSED) {
    request.clear_request_id();
    store = caller.daemon.CreateSession(request);
  }
  if (!store.ok() || store->machine().disk_bytes() >= kUploadDiskBytes) return store;
  // Growing it needs no boot, as a session of another size would.
  v1::UpdateSessionRequest grow;
  grow.set_session(store->id());
  grow.set_request_id(Cat("e2b-", store->id(), "-grow"));
  grow.mutable_machine()->set_disk_bytes(kUploadDiskBytes);
  const Status grown = caller.daemon.UpdateSession(grow).status();
  if (ReasonOf(grown) != v1::QUOTA_EXCEEDED) RETURN_IF_ERROR(grown);
  return store;
}

StatusOr<bool> HasUpload(const Client& daemon, const v1::Session& store, const std::string& hash) {
  v1::StatFileRequest request;
  request.set_session(store.id());
  *request.mutable_file() = UploadPath(hash);
  const Status status = daemon.StatFile(request).status();
  if (!status.ok() && !absl::IsNotFound(status)) return status;
  return status.ok();
}

// A secret that can write this one file, and do nothing else.
StatusOr<std::string> SignUpload(const Client& daemon, const v1::Session& store,
                                 const std::string& hash) {
  v1::CreateScopedTokenRequest request;
  request.mutable_scope()->set_session(store.id());
  request.mutable_scope()->set_guest(true);

  ASSIGN_OR_RETURN(const v1::IssuedToken signer, TokenClient(daemon).CreateScoped(request));
  v1::FileSignature signature;
  signature.set_path(UploadPath(hash).path());
  signature.set_user(kUploadOwner);
  signature.set_write(true);
  signature.set_expiry(TimestampNow().seconds() + ToProto(kUploadLinkLifetime).seconds());
  signature.set_digest(Sha256(Cat(signature.path(), ":write:", kUploadOwner, ":", signer.secret(),
                                  ":", signature.expiry())));
  return "snapvm_signed_" + absl::WebSafeBase64Escape(signature.SerializeAsString());
}

}  // namespace

Status AnswerUploadLink(Call& call, const Caller& caller) {
  const std::string& hash = call.captures[1];
  RETURN_IF_ERROR(CheckFilesHash(hash));
  ASSIGN_OR_RETURN(const v1::Session store, OpenUploadStore(caller));
  ASSIGN_OR_RETURN(const bool present, HasUpload(caller.daemon, store, hash));
  ASSIGN_OR_RETURN(const std::string secret, SignUpload(caller.daemon, store, hash));
  return call.RespondJson(
      201, {{"present", present},
            {"url", Cat(call.origin(), "/templates/uploads?signature=", PercentEncode(secret))}});
}

Status ReceiveUpload(Call& call) {
  const Status not_a_link = absl::UnauthenticatedError("this is not a link for an upload");
  const std::string secret = call.Parameter("signature").value_or("");
  if (secret.empty()) return not_a_link;
  ASSIGN_OR_RETURN(const Caller caller, call.Authenticate(secret));
  const v1::Scope& scope = caller.token.scope();
  if (!scope.file().write() || !scope.file().path().starts_with(kUploadDirectory)) {
    return not_a_link;
  }
  const Status too_large = WithHttpStatus(
      413, Error(v1::LIMIT_EXCEEDED, Cat("an archive may have ", FormatSize(kMaxUploadBytes))));
  if (call.http().request().body_bytes > kMaxUploadBytes) return too_large;
  v1::WriteFileRequest::Start start;
  start.set_session(scope.session());
  start.mutable_file()->set_path(scope.file().path());
  start.mutable_file()->set_user(scope.file().user());
  ASSIGN_OR_RETURN(GuestFileWriter writer, caller.daemon.WriteFile(std::move(start)));
  const Deadline deadline = After(kUploadLinkLifetime);
  for (uint64_t bytes = 0;;) {
    ASSIGN_OR_RETURN(
        const std::string piece,
        call.http().ReadBody(std::min(Exchange::kBodyPatience, deadline - Clock::now())));
    if (piece.empty()) break;
    if ((bytes += piece.size()) > kMaxUploadBytes) return too_large;
    RETURN_IF_ERROR(writer.Write(piece));
  }
  RETURN_IF_ERROR(writer.Finish().status());
  return call.http().Respond(200, {});
}

Status CopyUpload(const Caller& caller, const std::string& hash, const std::string& session,
                  const std::string& path) {
  ASSIGN_OR_RETURN(const std::vector<v1::Session> stores, ListUploadStores(caller));
  for (const v1::Session& store : stores) {
    ASSIGN_OR_RETURN(const bool present, HasUpload(caller.daemon, store, hash));
    if (!present) continue;
    v1::ReadFileRequest source;
    source.set_session(store.id());
    *source.mutable_file() = UploadPath(hash);
    ASSIGN_OR_RETURN(GuestFileReader reader, caller.daemon.ReadFile(source));
    v1::WriteFileRequest::Start start;
    start.set_session(session);
    start.mutable_file()->set_path(path);
    start.mutable_file()->set_user(kUploadOwner);
    ASSIGN_OR_RETURN(GuestFileWriter writer, caller.daemon.WriteFile(std::move(start)));
    while (true) {
      ASSIGN_OR_RETURN(const std::string piece, reader.Read());
      if (piece.empty()) return writer.Finish().status();
      RETURN_IF_ERROR(writer.Write(piece));
    }
  }
  return absl::FailedPreconditionError(Cat("the files with hash ", hash, " were not uploaded"));
}

}  // namespace snapvm::gateway
