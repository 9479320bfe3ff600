#include "clients/cli/run/sequences.h"

#include <algorithm>
#include <utility>

namespace snapvm::cli {
namespace {

constexpr char kEscapeByte = '\x1b';

}  // namespace

bool SequenceSplitter::Interrupts(unsigned char byte) const {
  if (state_ == State::kGround || state_ == State::kString) return false;
  if (state_ == State::kCharacter) return (byte & 0xc0) != 0x80;
  return state_ == State::kStringEnd ? byte != '\\' : byte == kEscapeByte;
}

SequenceSplitter::State SequenceSplitter::After(unsigned char byte) {
  if (byte == 0x18 || byte == 0x1a) return State::kGround;  // CAN and SUB end any sequence.
  switch (state_) {
    case State::kGround:
      if (byte == kEscapeByte) return State::kEscape;
      missing_bytes_ = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
      return byte >= 0xc2 && byte <= 0xf4 ? State::kCharacter : State::kGround;
    case State::kCharacter:
      return --missing_bytes_ > 0 ? state_ : State::kGround;
    case State::kEscape:
      if (byte == '[') return State::kControl;
      if (std::string_view("]PX^_").find(byte) != std::string_view::npos) return State::kString;
      [[fallthrough]];
    case State::kIntermediate:
      return byte < '0' ? State::kIntermediate : State::kGround;
    case State::kControl:
      return byte < '@' ? state_ : State::kGround;
    case State::kString:
      if (byte == '\a' && held_[1] == ']') return State::kGround;
      return byte == kEscapeByte ? State::kStringEnd : state_;
    case State::kStringEnd:
      break;
  }
  return State::kGround;
}

void SequenceSplitter::Take(std::string_view bytes,
                            const std::function<void(std::string_view)>& on_token) {
  const auto end_token = [&] {
    if (!std::exchange(too_long_, false)) on_token(held_);
    held_.clear();
    state_ = State::kGround;
  };
  for (const char byte : bytes) {
    if (Interrupts(byte)) {
      // An ESC that does not end a string begins the next sequence.
      const bool escaped = state_ == State::kStringEnd;
      if (escaped) held_.pop_back();
      end_token();
      if (escaped) {
        held_ = kEscapeByte;
        state_ = State::kEscape;
        if (Interrupts(byte)) end_token();
      }
    }
    too_long_ = too_long_ || held_.size() == kMaxSequenceBytes;
    if (!too_long_) held_ += byte;
    state_ = After(byte);
    if (state_ == State::kGround) end_token();
  }
}

std::string SequenceSplitter::Finish() {
  state_ = State::kGround;
  too_long_ = false;
  return std::exchange(held_, "");
}

ControlSequence ControlSequence::Parse(std::string_view token) {
  constexpr size_t kMaxBytes = 256;
  constexpr int kMaxNumber = 1'000'000;
  ControlSequence sequence;
  if (!token.starts_with("\x1b[") || token.size() < 3 || token.size() > kMaxBytes ||
      token.back() < '@') {
    return sequence;
  }
  sequence.final = token.back();
  sequence.numbers = {0};
  bool after_colon = false;
  for (const char byte : token.substr(2, token.size() - 3)) {
    if (byte >= '<') {
      sequence.prefix = byte;
    } else if (byte < '0') {
      sequence.intermediate = byte;
    } else if (byte > '9') {
      after_colon = byte == ':';
      if (!after_colon) sequence.numbers.push_back(0);
    } else if (!after_colon) {
      sequence.numbers.back() = std::min(sequence.numbers.back() * 10 + (byte - '0'), kMaxNumber);
    }
  }
  return sequence;
}

}  // namespace snapvm::cli
