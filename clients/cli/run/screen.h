// What a program has done to its terminal: enough to undo that, or to do it to another one.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/run/sequences.h"

namespace snapvm::cli {

class Screen {
 public:
  // The program's output up to the end of its last whole character or sequence. So other bytes can
  // go between any two results.
  std::string Take(std::string_view bytes);

  // Some output is missing before the next.
  void SkipGap() { splitter_.Finish(); }

  // Whether it places its text, so that a line of ours would spoil that.
  bool full_screen() const { return full_screen_; }
  bool on_alternate_screen() const { return alternate_; }
  bool at_line_start() const { return at_line_start_; }

  // Sequences that take a terminal from its usual modes to the program's, and back.
  std::string SetModes() const;
  std::string ResetModes() const;

  // At most 128 KiB of what it drew since it cleared the screen. Holds nothing that a terminal
  // answers or acts on again, such as a query, a bell or a copy to the clipboard.
  const std::string& drawing() const { return drawings_[alternate_]; }

 private:
  void TakeToken(std::string_view token);
  // These two return whether it draws.
  bool TakeEscape(std::string_view token);
  bool TakeControl(const ControlSequence& sequence, std::string_view token);
  void SetPrivateMode(int mode, bool on);
  void ChangeKeyboard(const ControlSequence& sequence);

  SequenceSplitter splitter_;
  bool full_screen_ = false;
  bool alternate_ = false;
  bool at_line_start_ = true;
  // By the sequence that undoes each, the one that does it.
  std::map<std::string, std::string> modes_;
  // These two are of the main screen, and of the alternate one.
  std::array<std::vector<int>, 2> keyboard_flags_;  // The stack of kitty's keyboard protocol.
  std::array<std::string, 2> drawings_;
};

}  // namespace snapvm::cli
