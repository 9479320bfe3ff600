#include "clients/cli/run/keyboard.h"

namespace snapvm::cli {
namespace {

constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";

bool IsMenuKey(std::string_view token) {
  // Modifiers are sent as one more than their bits, of which these two are Caps Lock and Num Lock.
  const auto is_control = [](int modifiers) { return ((modifiers - 1) & ~(64 | 128)) == 4; };
  if (token.size() == 1) return token[0] == kMenuKey;
  const ControlSequence key = ControlSequence::Parse(token);
  if (key.prefix != 0 || !is_control(key.Number(1))) return false;
  // kitty's protocol, which also reports a key's release; then xterm's modifyOtherKeys.
  if (key.final == 'u') return key.Number(0) == '\\' && !token.ends_with(":3u");
  return key.final == '~' && key.Number(0) == 27 && key.Number(2) == '\\';
}

}  // namespace

Keys Keyboard::Take(std::string_view typed) {
  Keys keys;
  const auto take = [&](std::string_view token) {
    if (keys.menu) {
      keys.after_menu_key += token;
      return;
    }
    keys.menu = !in_paste_ && IsMenuKey(token);
    if (keys.menu) return;
    keys.for_program += in_paste_ ? std::string(token) : detach_keys_.Filter(token);
    for (const char byte : token) {
      last_bytes_ += byte;
      if (last_bytes_.size() > kPasteEnd.size()) last_bytes_.erase(0, 1);
      if (last_bytes_ == (in_paste_ ? kPasteEnd : kPasteStart)) in_paste_ = !in_paste_;
    }
  };
  // Nothing waits for the next read, since a lone ESC is a key too.
  SequenceSplitter splitter;
  splitter.Take(typed, take);
  take(splitter.Finish());
  keys.detach = detach_keys_.seen();
  return keys;
}

}  // namespace snapvm::cli
