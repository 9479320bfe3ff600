#include "clients/cli/file_text.h"

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace snapvm::cli {
namespace {

// Joins what `convert` makes of each line, which it gets without its newline.
template <typename Convert>
std::string MapLines(std::string_view text, const Convert& convert) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    result += Cat(convert(line), "\n");
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return result;
}

// Null for none. Only outside a hunk can "--- " begin a heading.
const char* ColorOf(std::string_view line, bool& in_hunk) {
  if (line.starts_with("diff ")) in_hunk = false;
  if (line.starts_with('#')) return "33";
  if (line.starts_with("@@")) {
    in_hunk = true;
    return "36";
  }
  if (!in_hunk) return "1";
  return line.starts_with('+') ? "32" : line.starts_with('-') ? "31" : nullptr;
}

}  // namespace

std::string PrintableLines(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t end = bytes.find_first_of("\t\n");
    text += Printable(bytes.substr(0, end), SIZE_MAX);
    if (end == std::string_view::npos) return text;
    text += bytes[end];
    bytes.remove_prefix(end + 1);
  }
}

std::string PatchForTerminal(std::string_view patch, bool color) {
  bool in_hunk = false;
  return MapLines(patch, [&](std::string_view line) {
    const char* code = color ? ColorOf(line, in_hunk) : nullptr;
    const std::string text = PrintableLines(line);
    return code == nullptr ? text : Cat("\x1b[", code, "m", text, "\x1b[0m");
  });
}

}  // namespace snapvm::cli
