#include "clients/gateway/call.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"
#include "snapvm/token.h"

namespace snapvm::gateway {
namespace {

constexpr Duration kWholeBodyTimeout = std::chrono::minutes(2);

}  // namespace

Call::~Call() {
  if (admitted_as_) backend_.usage_.RemoveRequest(*admitted_as_, reserved_bytes_);
}

std::string Call::origin() const {
  return config().url.empty() ? config().scheme() + Header("Host") : config().url;
}

StatusOr<std::optional<int64_t>> Call::IntegerParameter(std::string_view name, int64_t min,
                                                        int64_t max) const {
  const std::optional<std::string> text = Parameter(name);
  if (!text) return std::nullopt;
  if (int64_t value = 0; absl::SimpleAtoi(*text, &value) && value >= min && value <= max) {
    return value;
  }
  return absl::InvalidArgumentError(
      Cat(name, " must be a whole number from ", min, " to ", max, ", not ", Quoted(*text)));
}

StatusOr<std::string> Call::Key() const {
  constexpr absl::string_view kScheme = "Bearer ";
  // Older E2B SDKs refuse a key with any other prefix.
  constexpr std::string_view kAlias = "e2b_";
  std::string key = Header("X-API-Key");
  if (const std::string login = Header("Authorization");
      key.empty() && absl::StartsWithIgnoreCase(login, kScheme)) {
    key = login.substr(kScheme.size());
  }
  if (key.empty()) {
    return Error(v1::TOKEN_INVALID,
                 "this call needs a snapvm token, as X-API-Key or 'Authorization: Bearer'");
  }
  return key.starts_with(kAlias) ? "snapvm_" + key.substr(kAlias.size()) : key;
}

StatusOr<Client> Call::Daemon(const std::string& secret) const {
  ASSIGN_OR_RETURN(Client client, backend_.daemon_.WithToken(secret));
  http_.OnHangUp([client] { client.Cancel(); });
  return client;
}

StatusOr<Caller> Call::Authenticate() {
  ASSIGN_OR_RETURN(const std::string key, Key());
  return Authenticate(key);
}

StatusOr<Caller> Call::Authenticate(const std::string& secret) {
  if (secret.starts_with(kPublishedPrefix)) {
    return Error(v1::TOKEN_INVALID, "a published token is no key; a public preview needs none");
  }
  ASSIGN_OR_RETURN(Client daemon, Daemon(secret));
  ASSIGN_OR_RETURN(v1::Token token, TokenClient(daemon).Identify());
  // Strangers may hold a narrower token, and must not use up its maker's share.
  const bool is_narrow = token.has_scope() && !token.scope().guest();
  RETURN_IF_ERROR(Admit(is_narrow ? Cat(token.name(), "/shared") : token.name()));
  return Caller{std::move(daemon), std::move(token), secret};
}

Status Call::Admit(const std::string& token_name) {
  if (admitted_as_) return OkStatus();
  RETURN_IF_ERROR(backend_.usage_.AddRequest(token_name));
  admitted_as_ = token_name;
  http_.MarkAuthenticated();
  return OkStatus();
}

Status Call::Reserve(uint64_t bytes) {
  if (bytes > kMaxMessageBytes) {
    return WithHttpStatus(413, Error(v1::LIMIT_EXCEEDED, Cat("the request is past the limit of ",
                                                             FormatSize(kMaxMessageBytes))));
  }
  if (!admitted_as_) return absl::InternalError("a body was read before its token was accepted");
  RETURN_IF_ERROR(backend_.usage_.SetBytes(*admitted_as_, reserved_bytes_, bytes));
  reserved_bytes_ = bytes;
  return OkStatus();
}

StatusOr<std::string> Call::ReadWholeBody() {
  if (const auto declared = http_.request().body_bytes; declared > kMaxMessageBytes) {
    RETURN_IF_ERROR(Reserve(declared.value_or(0)));
  }
  const Deadline deadline = After(kWholeBodyTimeout);
  std::string body;
  while (true) {
    ASSIGN_OR_RETURN(const std::string piece, http_.ReadBody(deadline - Clock::now()));
    if (piece.empty()) return body;
    RETURN_IF_ERROR(Reserve(body.size() + piece.size()));
    body += piece;
  }
}

StatusOr<Json> Call::ReadJson() {
  ASSIGN_OR_RETURN(const std::string body, ReadWholeBody());
  return body.empty() ? Json::object() : ParseJson(body);
}

Status Call::RespondJson(int status, const Json& body, Headers headers) const {
  headers.Set("Content-Type", "application/json");
  return http_.Respond(status, std::move(headers), Dump(body));
}

}  // namespace snapvm::gateway
