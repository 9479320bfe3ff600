#include "clients/cli/run/screen.h"

#include <algorithm>

#include "base/text.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxDrawingBytes = 128 * kKiB;
constexpr size_t kMaxKeyboardFlags = 16;

constexpr int kWrapMode = 7;
constexpr int kCursorMode = 25;
constexpr int kPasteMode = 2004;
constexpr int kSynchronizedMode = 2026;
// With cursor keys, the mouse, focus, and reports of the colour scheme and the size.
constexpr int kKeptModes[] = {1,    kWrapMode, kCursorMode, 1000, 1002,       1003, 1004, 1005,
                              1006, 1007,      1015,        1016, kPasteMode, 2031, 2048};

bool IsOneOf(char byte, std::string_view bytes) {
  return bytes.find(byte) != std::string_view::npos;
}

}  // namespace

std::string Screen::Take(std::string_view bytes) {
  std::string whole;
  splitter_.Take(bytes, [&](std::string_view token) {
    whole += token;
    TakeToken(token);
  });
  return whole;
}

void Screen::TakeToken(std::string_view token) {
  const auto first = static_cast<unsigned char>(token[0]);
  if (first == '\x1b') {
    if (!TakeEscape(token)) return;
  } else if (first >= ' ' || IsOneOf(token[0], "\b\t\n")) {
    at_line_start_ = first == '\n';
  } else if (first != '\r') {
    return;
  }
  std::string& drawing = drawings_[alternate_];
  drawing += token;
  if (drawing.size() > kMaxDrawingBytes) {
    drawing.erase(0, drawing.find_first_of("\n\x1b", kMaxDrawingBytes / 2));
  }
}

bool Screen::TakeEscape(std::string_view token) {
  if (token.size() < 2) return false;
  if (token[1] == '[') return TakeControl(ControlSequence::Parse(token), token);
  if (token[1] == '=') modes_["\x1b>"] = token;
  if (token[1] == '>') modes_.erase("\x1b>");
  if (token[1] == 'c') {
    alternate_ = false;
    modes_.clear();
    keyboard_flags_ = {};
    drawings_ = {};
  }
  const bool moves = IsOneOf(token[1], "78DEM");
  full_screen_ = full_screen_ || moves;
  return moves || (token[1] == '(' && token.size() == 3);
}

bool Screen::TakeControl(const ControlSequence& sequence, std::string_view token) {
  const auto keep = [&](const char* undo, bool set, const std::string& redo) {
    modes_.erase(undo);
    if (set) modes_[undo] = redo;
  };
  const char final = sequence.final;
  if (sequence.intermediate != 0) {
    if (sequence.intermediate == ' ' && final == 'q') {
      keep("\x1b[0 q", sequence.Number(0) != 0, std::string(token));  // The cursor's shape.
    }
  } else if (sequence.prefix == '?') {
    if (final != 'h' && final != 'l') return false;
    for (const int mode : sequence.numbers) SetPrivateMode(mode, final == 'h');
  } else if (sequence.prefix != 0) {
    if (final == 'u') ChangeKeyboard(sequence);
    if (sequence.prefix == '>' && final == 'm' && sequence.Number(0) == 4) {
      keep("\x1b[>4m", sequence.Number(1) != 0, std::string(token));  // xterm's modifyOtherKeys.
    }
  } else {
    // Setting margins moves the cursor, so that is saved around it.
    if (final == 'r') keep("\0337\x1b[r\0338", token.size() > 3, Cat("\0337", token, "\0338"));
    if (final == 'J' && sequence.Number(0) == 2) drawings_[alternate_].clear();
    const bool moves = IsOneOf(final, "ABEFHJLMSTdfrsu");
    full_screen_ = full_screen_ || moves;
    // CSI 3 J erases the user's scrollback.
    if (final == 'J' && sequence.Number(0) == 3) return false;
    return moves || IsOneOf(final, "@CDGKPX`bm");
  }
  return false;
}

void Screen::SetPrivateMode(int mode, bool on) {
  if (mode == 47 || mode == 1047 || mode == 1049) {
    if (on && !alternate_) drawings_[1].clear();
    alternate_ = on;
    full_screen_ = true;
  }
  if ((mode == kCursorMode && !on) || mode == kSynchronizedMode) full_screen_ = true;
  if (std::ranges::count(kKeptModes, mode) == 0) return;
  const bool usual = mode == kWrapMode || mode == kCursorMode;
  const std::string undo = Cat("\x1b[?", mode, usual ? "h" : "l");
  modes_.erase(undo);
  if (on != usual) modes_[undo] = Cat("\x1b[?", mode, on ? "h" : "l");
}

void Screen::ChangeKeyboard(const ControlSequence& sequence) {
  std::vector<int>& stack = keyboard_flags_[alternate_];
  const int number = sequence.Number(0);
  if (sequence.prefix == '<') {
    stack.resize(stack.size() - std::min<size_t>(std::max(number, 1), stack.size()));
    return;
  }
  if (stack.empty() || (sequence.prefix == '>' && stack.size() < kMaxKeyboardFlags)) {
    stack.push_back(0);
  }
  const int how = sequence.Number(1);
  stack.back() = how == 2 ? stack.back() | number : how == 3 ? stack.back() & ~number : number;
}

std::string Screen::SetModes() const {
  std::string bytes;
  for (const int flags : keyboard_flags_[0]) bytes += Cat("\x1b[>", flags, "u");
  if (alternate_) {
    bytes += "\x1b[?1049h";
    for (const int flags : keyboard_flags_[1]) bytes += Cat("\x1b[>", flags, "u");
  }
  for (const auto& [undo, redo] : modes_) bytes += redo;
  return bytes;
}

std::string Screen::ResetModes() const {
  const auto pop = [](const std::vector<int>& stack) {
    return stack.empty() ? "" : Cat("\x1b[<", stack.size(), "u");
  };
  std::string bytes = full_screen_ ? Cat("\x1b[?", kSynchronizedMode, "l") : "";
  for (const auto& [undo, redo] : modes_) bytes += undo;
  if (alternate_) bytes += pop(keyboard_flags_[1]) + "\x1b[?1049l";
  return bytes + pop(keyboard_flags_[0]);
}

}  // namespace snapvm::cli
