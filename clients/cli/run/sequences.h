// Splits what goes to or comes from a terminal into characters and escape sequences.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace snapvm::cli {

class SequenceSplitter {
 public:
  // A longer one is dropped. Images are the longest that programs send.
  static constexpr size_t kMaxSequenceBytes = 16 * kMiB;

  // Passes on each whole character and sequence, and holds back an unfinished one.
  void Take(std::string_view bytes, const std::function<void(std::string_view)>& on_token);

  // Gives up what is held back.
  std::string Finish();

 private:
  enum class State { kGround, kCharacter, kEscape, kIntermediate, kControl, kString, kStringEnd };

  bool Interrupts(unsigned char byte) const;
  State After(unsigned char byte);

  State state_ = State::kGround;
  std::string held_;
  int missing_bytes_ = 0;  // Of a UTF-8 character.
  bool too_long_ = false;
};

// ESC [ and the rest, such as "\x1b[?1049h".
struct ControlSequence {
  // `final` is 0 if `token` is none.
  static ControlSequence Parse(std::string_view token);

  int Number(size_t index) const { return index < numbers.size() ? numbers[index] : 0; }

  char prefix = 0;           // One of "<=>?".
  std::vector<int> numbers;  // Each without what follows a colon. An empty one is 0.
  char intermediate = 0;
  char final = 0;
};

}  // namespace snapvm::cli
