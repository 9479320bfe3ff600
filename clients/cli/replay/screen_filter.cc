#include "clients/cli/replay/screen_filter.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxSequenceBytes = 64;
constexpr size_t kMaxStyleBytes = 128;
constexpr size_t kUnfinished = std::string_view::npos;

// The length of the control sequence that starts `bytes`; 0 if none does, or kUnfinished.
size_t SequenceLength(std::string_view bytes) {
  // This chooses ASCII. `tput sgr0` prints it, so it ends many a coloured word.
  constexpr std::string_view kAscii = "\x1b(B";
  if (bytes.starts_with(kAscii)) return kAscii.size();
  if (kAscii.starts_with(bytes)) return kUnfinished;
  if (bytes[1] != '[') return 0;
  for (size_t i = 2; i < kMaxSequenceBytes; ++i) {
    if (i >= bytes.size()) return kUnfinished;
    if (bytes[i] < ' ' || bytes[i] > '~') return 0;
    if (bytes[i] >= '@') return i + 1;
  }
  return 0;
}

// Not blinking, concealing, striking out or other fonts.
bool IsPlainStyle(uint32_t code) {
  return (code >= 1 && code <= 4) || code == 7 || (code >= 22 && code <= 24) || code == 27 ||
         (code >= 30 && code <= 49 && code != 38 && code != 48) || (code >= 90 && code <= 97) ||
         (code >= 100 && code <= 107);
}

}  // namespace

std::string ScreenFilter::Take(std::string_view bytes) {
  const std::string all = Cat(held_, bytes);
  std::string_view rest = all;
  std::string text;
  while (!rest.empty()) {
    size_t used = 1;
    if (rest[0] == '\n') {
      EndLine(text);
    } else if (rest[0] == '\r') {
      returned_ = true;
    } else if (rest[0] == '\x1b') {
      const size_t length = SequenceLength(rest);
      if (length == kUnfinished) break;
      if (length == 0) {
        Show(rest.substr(0, 1), text);
      } else if (used = length; color_ && rest[length - 1] == 'm') {
        EndStyle(text);
        SetStyle(rest.substr(2, length - 3));
      }
    } else {
      if (rest[0] != '\t') used = rest.find_first_of("\n\r\t\x1b");
      if (used == std::string_view::npos) used = rest.size() - UnfinishedCharacterBytes(rest);
      if (used == 0) break;
      Show(rest.substr(0, used), text);
    }
    rest.remove_prefix(used);
  }
  held_ = rest;
  EndStyle(text);
  return text;
}

std::string ScreenFilter::Finish() {
  std::string text;
  if (!held_.empty()) Show(std::exchange(held_, ""), text);
  EndStyle(text);
  return text;
}

// Writes the sequences anew from their numbers, so that a terminal cannot read them another way.
void ScreenFilter::SetStyle(std::string_view parameters) {
  std::vector<uint32_t> codes;
  for (const absl::string_view word : absl::StrSplit(ToAbsl(parameters), ';')) {
    uint32_t& code = codes.emplace_back();
    if (!word.empty() && (!absl::SimpleAtoi(word, &code) || code > 255)) return;
  }
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == 0) {
      style_.clear();
    } else if (IsPlainStyle(codes[i])) {
      style_ += Cat("\x1b[", codes[i], "m");
    } else if (codes[i] == 38 || codes[i] == 48 || codes[i] == 58) {
      // A number from a palette follows, or red, green and blue.
      const uint32_t form = i + 1 < codes.size() ? codes[i + 1] : 0;
      const size_t last = i + (form == 5 ? 2 : 4);
      if ((form != 5 && form != 2) || last >= codes.size()) break;
      std::string sequence = Cat("\x1b[", codes[i]);
      const bool of_underline = codes[i] == 58;
      while (i < last) sequence += Cat(";", codes[++i]);
      if (!of_underline) style_ += sequence + "m";
    }
  }
  while (style_.size() > kMaxStyleBytes) style_.erase(0, style_.find('\x1b', 1));
}

void ScreenFilter::Show(std::string_view bytes, std::string& text) {
  if (std::exchange(returned_, false) && in_line_) EndLine(text);
  if (!styled_) text += style_;
  styled_ = !style_.empty();
  text += bytes == "\t" ? "\t" : Printable(bytes, bytes.size());
  in_line_ = true;
}

void ScreenFilter::EndLine(std::string& text) {
  EndStyle(text);
  text += '\n';
  in_line_ = returned_ = false;
}

void ScreenFilter::EndStyle(std::string& text) {
  if (std::exchange(styled_, false)) text += "\x1b[0m";
}

size_t UnfinishedCharacterBytes(std::string_view bytes) {
  for (size_t count = 1; count <= std::min<size_t>(3, bytes.size()); ++count) {
    const auto byte = static_cast<uint8_t>(bytes[bytes.size() - count]);
    if ((byte & 0xc0) == 0x80) continue;
    const size_t length = byte < 0xc2 || byte > 0xf4 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
    return length > count ? count : 0;
  }
  return 0;
}

}  // namespace snapvm::cli
