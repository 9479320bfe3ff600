// The secret of a scoped token, which any stranger may send.

#include "absl/strings/escaping.h"
#include "proto/errors.h"
#include "server/access/scoped_secret.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_secret_target {
namespace {

std::string AsSignature(std::string_view message) {
  return "snapvm_signed_" + absl::WebSafeBase64Escape(ToAbsl(message));
}

bool Parses(std::string_view text) {
  const StatusOr<server::ScopedSecret> parsed = server::ParseScopedSecret(text);
  if (!parsed.ok()) {
    SNAPVM_CHECK(ReasonOf(parsed.status()) == v1::TOKEN_INVALID);
    return false;
  }
  SNAPVM_CHECK(server::IsScopedSecret(text));
  if (const auto* sealed = std::get_if<server::SealedSecret>(&*parsed)) {
    SNAPVM_CHECK(FormatSecret(*sealed) == text && sealed->tag.size() == server::kScopedTagBytes);
  } else if (const auto* published = std::get_if<server::PublicSecret>(&*parsed)) {
    SNAPVM_CHECK(FormatSecret(*published) == text && published->session_id.size() == 32);
  } else {
    const auto& signature = std::get<v1::FileSignature>(*parsed);
    SNAPVM_CHECK(signature.digest().size() == 32 &&
                 signature.user().find(':') == std::string::npos);
  }
  return true;
}

// The second reading lets changes reach a signature's fields without passing through base64.
bool Run(std::string_view input) {
  const bool as_text = Parses(input);
  return Parses(AsSignature(input)) || as_text;
}

Inputs Seeds() {
  v1::FileSignature signature;
  signature.set_path("~/notes.txt");
  signature.set_user("user");
  signature.set_expiry(1'800'000'000);
  signature.set_digest(std::string(32, 'd'));
  return {signature.SerializeAsString(), AsSignature(signature.SerializeAsString()),
          FormatSecret(server::SealedSecret{"claims", std::string(32, 't')}),
          FormatSecret(server::PublicSecret{std::string(32, 'a')})};
}

const bool kRegistered = Register({"serve_secret", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_secret_target
