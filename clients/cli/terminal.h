// The user's terminal, while a guest's command has it.
#pragma once

#include <termios.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "base/status.h"

namespace snapvm::cli {

struct WindowSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
};

// That of the first standard descriptor that has one, else the default.
WindowSize CurrentWindowSize();

// Raw mode for standard input, until Restore or destruction. Safe from any thread.
class RawMode {
 public:
  ~RawMode() { Restore(); }

  // Does nothing after Restore, so that a thread that is exiting leaves the terminal restored.
  Status Enter();
  void Restore();

 private:
  Mutex mutex_;
  std::optional<termios> saved_ ABSL_GUARDED_BY(mutex_);
  bool restored_ ABSL_GUARDED_BY(mutex_) = false;
};

// Finds "~." at the start of a line in what the user types. There, "~~" stands for one "~". Control
// sequences do not begin a line: a terminal sends them by itself, when a prompt asks it something.
class DetachKeys {
 public:
  // What to pass on. Nothing that follows the keys is.
  std::string Filter(std::string_view typed);
  bool seen() const { return state_ == State::kSeen; }

 private:
  enum class State { kLineStart, kEscape, kSequence, kTilde, kInLine, kSeen };

  State After(char key) const;

  State state_ = State::kLineStart;
};

}  // namespace snapvm::cli
