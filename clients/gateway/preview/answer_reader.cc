#include "clients/gateway/preview/answer_reader.h"

#include "absl/strings/match.h"
#include "base/text.h"
#include "clients/gateway/preview/fields.h"

namespace snapvm::gateway::preview {

AnswerReader::AnswerReader(const RequestHead& request)
    : kind_(request.method == "HEAD" ? Parser::Kind::kResponseToHead : Parser::Kind::kResponse),
      may_switch_(AsksForWebSocket(request)),
      parser_(std::make_unique<Parser>(kind_)) {}

StatusOr<std::string> AnswerReader::Feed(std::string_view data) {
  if (data.empty() && !done()) {
    if (!has_head_) return absl::InvalidArgumentError("the connection ended before an answer");
    RETURN_IF_ERROR(parser_->FeedEnd());
  }
  unread_ += data;
  std::string_view input = unread_;
  std::string body;
  for (bool advanced = true; advanced && !done();) {
    ASSIGN_OR_RETURN(advanced, parser_->Feed(input, body));
    if (!has_head_ && parser_->head_done()) RETURN_IF_ERROR(TakeHead());
  }
  if (switched()) body = input;
  unread_.erase(0, done() ? unread_.size() : unread_.size() - input.size());
  return body;
}

Status AnswerReader::TakeHead() {
  const int status = head().status;
  if (status < 100 || status > 599) {
    return absl::InvalidArgumentError(Cat(status, " is not an HTTP status"));
  }
  if (status == 101 &&
      !(may_switch_ && absl::EqualsIgnoreCase(head().headers.Get("Upgrade"), "websocket"))) {
    return absl::InvalidArgumentError("it switches to a protocol that was not asked for");
  }
  has_head_ = status == 101 || status >= 200;
  if (has_head_) return OkStatus();
  if (++interim_answers_ > kMaxInterimAnswers) {
    return absl::ResourceExhaustedError(
        Cat("it has more than ", kMaxInterimAnswers, " interim answers"));
  }
  parser_ = std::make_unique<Parser>(kind_);
  return OkStatus();
}

std::optional<uint64_t> AnswerReader::body_bytes() const {
  const bool unknown =
      kind_ == Parser::Kind::kResponseToHead && !head().headers.Has("Content-Length");
  return unknown ? std::nullopt : head().body_bytes;
}

}  // namespace snapvm::gateway::preview
