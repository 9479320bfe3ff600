// Tells the keys that are for snapctl from those that are for the program.
#pragma once

#include <string>
#include <string_view>

#include "clients/cli/run/sequences.h"
#include "clients/cli/terminal.h"

namespace snapvm::cli {

inline constexpr char kMenuKey = '\x1c';
inline constexpr char kMenuKeyName[] = "Ctrl-\\";

struct Keys {
  std::string for_program;
  bool detach = false;  // Enter, "~" and "." were typed.
  bool menu = false;    // The menu key was, in any of the forms that a program can ask for.
  std::string after_menu_key;
};

class Keyboard {
 public:
  // Takes one read from the terminal. Nothing in a bracketed paste is for snapctl.
  Keys Take(std::string_view typed);

 private:
  DetachKeys detach_keys_;
  bool in_paste_ = false;
  std::string last_bytes_;  // In which the start or the end of a paste may have begun.
};

}  // namespace snapvm::cli
