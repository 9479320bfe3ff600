#include "clients/cli/output.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxCellBytes = 256 * kKiB;
constexpr Duration kRedrawInterval = std::chrono::milliseconds(100);
constexpr size_t kBarColumns = 24;
constexpr char kEraseLine[] = "\r\x1b[K";

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

size_t Width(const std::string& text) {
  return std::count_if(text.begin(), text.end(), StartsCharacter);
}

std::string Colored(const std::string& text, Color color) {
  constexpr const char* kCodes[] = {"", "1", "2", "31", "32", "33"};
  if (color == Color::kNone || text.empty()) return text;
  return Cat("\x1b[", kCodes[static_cast<int>(color)], "m", text, "\x1b[0m");
}

// There is nowhere left to report a failure of this.
void PrintToStandardError(std::string_view text) { WriteAll(STDERR_FILENO, text).IgnoreError(); }

}  // namespace

Status Print(std::string_view bytes) {
  return Annotate(WriteAll(STDOUT_FILENO, bytes), "standard output");
}

void PrintNotice(std::string_view message) {
  termios mode{};
  const bool raw = tcgetattr(STDERR_FILENO, &mode) == 0 && (mode.c_oflag & OPOST) == 0;
  PrintToStandardError(Cat("snapctl: ", Printable(message), raw ? "\r\n" : "\n"));
}

bool IsTerminal(int fd) {
  const char* kind = std::getenv("TERM");
  return isatty(fd) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

bool UseColor() {
  const char* refused = std::getenv("NO_COLOR");
  return IsTerminal(STDOUT_FILENO) && (refused == nullptr || *refused == '\0');
}

Table::Cell::Cell(std::string_view bytes, Color tint)
    : text(Printable(bytes, kMaxCellBytes)), color(tint) {}

Table::Table(const std::vector<std::string>& headings) {
  if (headings.empty()) return;
  std::vector<Cell>& row = rows_.emplace_back();
  for (const std::string& heading : headings) row.emplace_back(heading, Color::kBold);
}

std::string Table::Render(bool color, std::vector<size_t> min_widths) const {
  std::vector<size_t> widths = std::move(min_widths);
  for (const std::vector<Cell>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    size_t padding = 0;  // Held back, so that no line ends in spaces.
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].text.empty()) text.append(std::exchange(padding, 0), ' ');
      text += Colored(row[i].text, color ? row[i].color : Color::kNone);
      padding += widths[i] + 2 - Width(row[i].text);
    }
    text += '\n';
  }
  return text;
}

ProgressBar::ProgressBar() : enabled_(IsTerminal(STDERR_FILENO)) {}

void ProgressBar::Update(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes) {
  if (!enabled_ || (drawn_ && stage == stage_ && Clock::now() < next_draw_)) return;
  winsize size{};
  const size_t columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  // The last column stays empty: a terminal may wrap once it is filled.
  PrintToStandardError(kEraseLine + ProgressLine(stage, done_bytes, total_bytes, columns - 1));
  drawn_ = true;
  stage_ = stage;
  next_draw_ = After(kRedrawInterval);
}

void ProgressBar::Clear() {
  if (std::exchange(drawn_, false)) PrintToStandardError(kEraseLine);
}

std::string ProgressLine(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes,
                         size_t columns) {
  std::string line = Printable(stage);
  if (total_bytes > 0) {
    const double share =
        std::min(1.0, static_cast<double>(done_bytes) / static_cast<double>(total_bytes));
    const std::string figures = Cat(" ", static_cast<int>(share * 100), "%  ",
                                    FormatSize(done_bytes), " of ", FormatSize(total_bytes));
    std::string bar(static_cast<size_t>(share * kBarColumns), '#');
    bar.resize(kBarColumns, '-');
    bar = Cat("  [", bar, "]");
    line += Cat(Width(line) + bar.size() + figures.size() <= columns ? bar : "", figures);
  } else {
    line += done_bytes > 0 ? Cat("  ", FormatSize(done_bytes)) : "...";
  }
  size_t end = 0;
  for (size_t width = 0; end < line.size(); ++end) {
    if (StartsCharacter(line[end]) && ++width > columns) break;
  }
  return line.substr(0, end);
}

}  // namespace snapvm::cli
