#include "clients/gateway/connect.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway {
namespace {

constexpr char kUnaryType[] = "application/json";
constexpr char kStreamType[] = "application/connect+json";

constexpr int64_t kMaxTimeoutMs = 9'999'999'999;

Json ErrorJson(const Status& status) {
  const std::string code = absl::IsCancelled(status)
                               ? "canceled"
                               : absl::AsciiStrToLower(absl::StatusCodeToString(status.code()));
  return {{"code", code}, {"message", std::string(status.message())}};
}

}  // namespace

Handler Rpc::Serve(Kind kind, Body body) {
  return [kind, body = std::move(body)](Call& call) {
    Rpc rpc(call, kind);
    const Status status = rpc.ReadHeaders();
    if (HttpStatusOf(status) == 415) return call.RespondJson(415, ErrorJson(status));
    return rpc.Finish(status.ok() ? body(rpc) : status);
  };
}

Status Rpc::ReadHeaders() {
  const char* wanted = kind_ == Kind::kUnary ? kUnaryType : kStreamType;
  const std::string type = absl::AsciiStrToLower(call_.Header("Content-Type"));
  if (absl::StripAsciiWhitespace(type.substr(0, type.find(';'))) != wanted) {
    return WithHttpStatus(415, absl::InvalidArgumentError(Cat("this method's Content-Type is ",
                                                              wanted, ", not ", Quoted(type))));
  }
  for (const char* name : {"Content-Encoding", "Connect-Content-Encoding"}) {
    if (const std::string coding = call_.Header(name); !coding.empty() && coding != "identity") {
      return absl::UnimplementedError(
          Cat("send the request uncompressed, not as ", Quoted(coding)));
    }
  }
  const std::string timeout = call_.Header("Connect-Timeout-Ms");
  int64_t milliseconds = 0;
  if (!timeout.empty() && (!absl::SimpleAtoi(timeout, &milliseconds) || milliseconds < 0 ||
                           milliseconds > kMaxTimeoutMs)) {
    return absl::InvalidArgumentError(
        Cat("Connect-Timeout-Ms must be at most 10 digits, not ", Quoted(timeout)));
  }
  if (milliseconds > 0) timeout_ = std::chrono::milliseconds(milliseconds);
  return OkStatus();
}

StatusOr<std::optional<std::string>> Rpc::Receive(Duration patience) {
  if (kind_ == Kind::kUnary) {
    if (std::exchange(input_ended_, true)) return std::nullopt;
    ASSIGN_OR_RETURN(std::string body, call_.ReadWholeBody());
    return body.empty() ? "{}" : std::move(body);
  }
  while (true) {
    ASSIGN_OR_RETURN(std::optional<std::string> message, input_.Next());
    if (message || input_ended_) return message;
    const bool within_message = input_.pending_bytes() > 0;
    ASSIGN_OR_RETURN(const std::string piece,
                     call_.http().ReadBody(within_message ? Exchange::kBodyPatience : patience));
    if (piece.empty() && within_message)
      return absl::InvalidArgumentError("a message was cut short");
    input_ended_ = piece.empty();
    input_.Append(piece);
    if (!input_ended_) {
      RETURN_IF_ERROR(call_.Reserve(std::min(input_.pending_bytes(), kMaxMessageBytes)));
    }
  }
}

StatusOr<std::string> Rpc::ReceiveOnly() {
  ASSIGN_OR_RETURN(std::optional<std::string> first, Receive());
  ASSIGN_OR_RETURN(const std::optional<std::string> second, Receive());
  if (!first || second) return absl::InvalidArgumentError("this method takes exactly one message");
  return *std::move(first);
}

Status Rpc::Send(std::string_view message) {
  Exchange& http = call_.http();
  if (kind_ == Kind::kUnary) return http.Respond(200, {{"Content-Type", kUnaryType}}, message);
  if (http.begun()) return http.Write(MessageEnvelope(message));
  // A stream may last for hours, and its request has been passed on.
  if (input_ended_) RETURN_IF_ERROR(call_.Reserve(0));
  return http.Begin(200, {{"Content-Type", kStreamType}}, std::nullopt, MessageEnvelope(message));
}

Status Rpc::SendLast(std::string_view message) {
  ended_ = true;
  return call_.http().End(MessageEnvelope(message) + EndOfStreamEnvelope("{}"));
}

void Rpc::RepeatWhileSilent(std::string_view message, Duration interval) const {
  call_.http().RepeatWhileSilent(MessageEnvelope(message), interval);
}

Status Rpc::Finish(const Status& outcome) {
  if (ended_) return outcome;
  Exchange& http = call_.http();
  const std::string reason = v1::ErrorReason_Name(ReasonOf(outcome));
  if (kind_ == Kind::kUnary) {
    if (http.begun()) return outcome;
    SNAPVM_CHECK(!outcome.ok());
    return call_.RespondJson(HttpStatusOf(outcome), ErrorJson(outcome),
                             {{kReasonMetadataKey, reason}});
  }
  Json end = Json::object();
  if (!outcome.ok()) {
    end["error"] = ErrorJson(outcome);
    end["metadata"][kReasonMetadataKey] = Json::array({reason});
  }
  const std::string last = EndOfStreamEnvelope(Dump(end));
  return http.begun() ? http.End(last) : http.Respond(200, {{"Content-Type", kStreamType}}, last);
}

}  // namespace snapvm::gateway
