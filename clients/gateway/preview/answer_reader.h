// Reads a guest's answer to one request.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "clients/gateway/http/parser.h"

namespace snapvm::gateway::preview {

// Answers of the kind 1xx, such as "103 Early Hints". They are skipped.
inline constexpr int kMaxInterimAnswers = 16;

class AnswerReader {
 public:
  explicit AnswerReader(const RequestHead& request);

  // Takes the guest's next bytes, or none at their end, and returns those of the body. After a 101
  // all bytes are the body. Otherwise what follows the answer is dropped.
  StatusOr<std::string> Feed(std::string_view data);

  // Of the final answer, or of a 101 that was asked for.
  bool has_head() const { return has_head_; }
  const MessageHead& head() const { return parser_->head(); }
  // What the visitor is to be told. For HEAD, it is that of the body which is left out.
  std::optional<uint64_t> body_bytes() const;

  bool switched() const { return has_head_ && head().status == 101; }
  bool done() const { return has_head_ && parser_->done(); }

 private:
  Status TakeHead();

  const Parser::Kind kind_;
  const bool may_switch_;
  std::unique_ptr<Parser> parser_;
  std::string unread_;
  bool has_head_ = false;
  int interim_answers_ = 0;
};

}  // namespace snapvm::gateway::preview
