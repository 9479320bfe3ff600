#include "clients/gateway/e2b/guest/transfer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/text.h"
#include "clients/gateway/e2b/guest/guest_call.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway::envd {
namespace {

Status InvalidSignature() { return Error(v1::TOKEN_INVALID, "invalid signature"); }

// The secret that stands for a signed URL. See FileSignature in token.proto.
StatusOr<std::string> SignedSecret(const Call& call, Transfer::Direction direction,
                                   const std::string& text) {
  constexpr std::string_view kVersion = "v1_";
  v1::FileSignature signature;
  if (!text.starts_with(kVersion)) return InvalidSignature();
  std::string digest = text.substr(kVersion.size());
  // A client that does not escape the "+" of base64 has sent a space.
  std::ranges::replace(digest, ' ', '+');
  if (!absl::Base64Unescape(digest, signature.mutable_digest())) return InvalidSignature();
  signature.set_path(call.Parameter("path").value_or(""));
  signature.set_user(call.Parameter("username").value_or(""));
  signature.set_write(direction == Transfer::kWrite);
  ASSIGN_OR_RETURN(const std::optional<int64_t> expiry,
                   call.IntegerParameter("signature_expiration", INT64_MIN, INT64_MAX));
  if (expiry) signature.set_expiry(*expiry);
  if (expiry && *expiry < TimestampNow().seconds()) {
    return Error(v1::TOKEN_INVALID, "signature is already expired");
  }
  if (Printable(signature.user()) != signature.user()) return InvalidSignature();
  return "snapvm_signed_" + absl::WebSafeBase64Escape(signature.SerializeAsString());
}

StatusOr<Sandbox> OpenBySignature(Call& call, Transfer::Direction direction,
                                  const std::string& signature) {
  ASSIGN_OR_RETURN(const std::string secret, SignedSecret(call, direction, signature));
  const StatusOr<Caller> caller = call.Authenticate(secret);
  if (absl::IsUnauthenticated(caller.status())) return InvalidSignature();
  if (!caller.ok()) return AsGuestError(caller.status());
  const std::string& session = caller->token.scope().session();
  if (!call.sandbox_id.empty() && call.sandbox_id != session) return InvalidSignature();
  call.sandbox_id = session;
  return OpenSandbox(call, secret);
}

}  // namespace

StatusOr<Transfer> Transfer::Open(Call& call, Direction direction) {
  const std::optional<std::string> signature = call.Parameter("signature");
  const bool has_token = !call.Header("X-Access-Token").empty();
  if (!has_token && !signature && !call.Key().ok()) {
    return Error(v1::TOKEN_INVALID, "missing signature query parameter");
  }
  const bool is_signed = signature && !has_token;
  ASSIGN_OR_RETURN(Sandbox sandbox,
                   is_signed ? OpenBySignature(call, direction, *signature) : OpenSandbox(call));
  RETURN_IF_ERROR(CheckCanRun(sandbox.session));
  std::string user = call.Parameter("username").value_or("");
  if (user.empty()) user = sandbox.default_user();
  return Transfer{std::move(sandbox), std::move(user), is_signed};
}

StatusOr<TransferPath> ResolveTransferPath(const Transfer& transfer, GuestFiles& files,
                                           const std::string& given) {
  if (given.empty()) return absl::InvalidArgumentError("the file has no path");
  if (!transfer.is_signed) {
    ASSIGN_OR_RETURN(const std::string path, files.ResolveAsUser(given));
    return TransferPath{path, path};
  }
  if (given.starts_with('/')) return TransferPath{given, given};

  // The guest resolves this one: from the image's directory if it has one, and else from the user's
  // home. /etc/passwd is out of a signature's reach, so the home is taken to be the usual one.
  ASSIGN_OR_RETURN(const std::string relative, FromHome(given));
  const std::string& user = transfer.user;
  const std::string home = user.empty() || user == kRoot ? "/root" : "/home/" + user;
  const std::string directory = LabelOf(transfer.sandbox.session, kDirectoryLabel);
  if (!directory.empty() && directory != home) {
    return absl::InvalidArgumentError(
        Cat("a signed URL needs an absolute path here, since the template's working directory ",
            Quoted(directory), " is not the user's home"));
  }
  if (absl::ascii_isdigit(user[0]) || user.find(':') != std::string::npos) {
    return absl::InvalidArgumentError("a signed URL needs an absolute path, or a user's name");
  }
  return TransferPath{relative, JoinLexically(home, relative)};
}

}  // namespace snapvm::gateway::envd
