// Makes a guest's output safe to show on a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace snapvm::cli {

// Takes any bytes, split anywhere, and gives UTF-8 in which only newlines, tabs and colours act.
// Nothing that was printed is hidden or overwritten:
//
//  * Colours, bold, dim, italics, underlining and reverse video pass, if `color` is set. They are
//    switched off at the end of each line and of each result, so they never reach other text.
//  * Other control sequences (ESC [ ..., ESC ( B), which hold no text, are left out.
//  * A carriage return that would overwrite a line starts a new one.
//  * All else that acts, or is not UTF-8, is written out as Printable does: \x1b, \x08.
class ScreenFilter {
 public:
  explicit ScreenFilter(bool color) : color_(color) {}

  // An unfinished character or sequence at the end is held back.
  std::string Take(std::string_view bytes);

  // What is held back.
  std::string Finish();

 private:
  void SetStyle(std::string_view parameters);
  void Show(std::string_view bytes, std::string& text);
  void EndLine(std::string& text);
  void EndStyle(std::string& text);

  bool color_;
  std::string held_;
  std::string style_;     // The sequences that make the guest's present style.
  bool styled_ = false;   // They are in force in the result.
  bool in_line_ = false;  // The line has text.
  bool returned_ = false;
};

// How many bytes at the end of `bytes` are the start of a UTF-8 character that lacks its rest.
size_t UnfinishedCharacterBytes(std::string_view bytes);

}  // namespace snapvm::cli
