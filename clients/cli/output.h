// Text for people: results on standard output, notices and progress on standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace snapvm::cli {

// Writes `bytes` to standard output, unbuffered and unchanged.
Status Print(std::string_view bytes);

// Writes "snapctl: <message>" to standard error, as one Printable line.
void PrintNotice(std::string_view message);

// Whether `fd` is a terminal that understands escape sequences.
bool IsTerminal(int fd);

enum class Color { kNone, kBold, kDim, kRed, kGreen, kYellow };

// Whether standard output is a terminal, and NO_COLOR is not set.
bool UseColor();

// Aligned columns. Every cell is made Printable.
class Table {
 public:
  struct Cell {
    Cell(std::string_view bytes, Color tint = Color::kNone);  // NOLINT(google-explicit-constructor)
    Cell(const std::string& bytes) : Cell(std::string_view(bytes)) {}  // NOLINT(google-explicit-*)
    Cell(const char* bytes) : Cell(std::string_view(bytes)) {}         // NOLINT(google-explicit-*)

    std::string text;
    Color color;
  };

  // Without headings, there is no line for them.
  explicit Table(const std::vector<std::string>& headings = {});

  void AddRow(std::vector<Cell> cells) { rows_.push_back(std::move(cells)); }

  // `min_widths` lines up tables that are printed one after another.
  std::string Render(bool color = UseColor(), std::vector<size_t> min_widths = {}) const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

// One line on standard error that shows long work, and is erased on destruction. Shows nothing
// unless standard error is a terminal. For one thread at a time.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Clear(); }

  // Cheap enough to call for every piece. `total_bytes` is 0 if not known; with both 0, only the
  // stage shows.
  void Update(std::string_view stage, uint64_t done_bytes = 0, uint64_t total_bytes = 0);

  // Erases the line, so that something else can be printed. The next Update draws it again.
  void Clear();

 private:
  bool enabled_;
  bool drawn_ = false;
  std::string stage_;
  Deadline next_draw_;
};

// What a ProgressBar shows, in at most `columns` columns.
std::string ProgressLine(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes,
                         size_t columns);

}  // namespace snapvm::cli
