#include "clients/cli/run/display.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/fd.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "clients/cli/run/keyboard.h"
#include "clients/cli/terminal.h"

namespace snapvm::cli {
namespace {

constexpr char kClearScreen[] = "\x1b[m\x1b(B\x1b[H\x1b[2J";
constexpr size_t kMaxTitleBytes = 200;
constexpr size_t kMaxKeptNotices = 200;
constexpr size_t kNoticesInMenu = 5;
constexpr Duration kBellInterval = std::chrono::seconds(5);

// A block of the menu in at most `rows` rows, however wide its characters are. Says if it is cut.
std::string FitRows(const std::vector<std::string>& lines, size_t rows, size_t columns,
                    const std::string& rest) {
  std::string text;
  for (const std::string& line : lines) {
    const size_t needed = line.size() / columns + 1;
    if (needed >= rows) {
      return Cat(text, Printable(line, (rows - 1) * columns * 3 / 4), "\r\n", rest, "\r\n");
    }
    text += line + "\r\n";
    rows -= needed;
  }
  return text;
}

}  // namespace

// A terminal that has gone is noticed by whoever reads it.
void Display::Send(std::string_view bytes) const { WriteAll(fd_, bytes).IgnoreError(); }

Status Display::Write(std::string_view bytes) {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !menu_; });
  if (left_) return OkStatus();
  std::string whole = screen_.Take(bytes);
  const auto has = [&](const char* start) { return whole.find(start) != std::string::npos; };
  if (has_title_ && (has("\x1b]0;") || has("\x1b]2;"))) whole += Title();
  return WriteAll(fd_, whole);
}

void Display::Replace(Screen screen) {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !menu_; });
  if (left_) return;
  Send(Cat(screen_.ResetModes(), screen_.at_line_start() ? "" : "\r\n", screen.SetModes(),
           screen.full_screen() ? kClearScreen : "", screen.drawing()));
  screen_ = std::move(screen);
  if (screen_.full_screen()) Send(Title());
}

// The terminal keeps the title from before ours on a stack.
std::string Display::Title() {
  const std::vector<std::string> waits = DescribeWaiting(waiting_, session_);
  const std::string& text = waits.empty() ? unread_ : waits.front();
  const bool had_title = std::exchange(has_title_, !text.empty() && !left_);
  if (!has_title_) return had_title ? "\x1b]2;\a\x1b[23;2t" : "";
  return Cat(had_title ? "" : "\x1b[22;2t", "\x1b]2;[", kMenuKeyName, "] ",
             Printable(text, kMaxTitleBytes), "\a");
}

void Display::Notify(const std::vector<std::string>& kept, const std::vector<std::string>& passing,
                     const std::optional<Waiting>& waiting) {
  const MutexLock lock(mutex_);
  if (left_) return;
  if (waiting) waiting_ = *waiting;
  const bool as_lines = !menu_ && !screen_.full_screen() && screen_.at_line_start();
  for (const std::string& line : kept) {
    if (kept_.size() == kMaxKeptNotices) break;
    kept_.push_back(line);
    if (as_lines) continue;
    unprinted_.push_back(line);
    unread_ = line;
  }
  std::vector<std::string> lines = kept;
  lines.insert(lines.end(), passing.begin(), passing.end());
  if (as_lines) {
    for (const std::string& line : lines) Send(Cat("snapctl: ", line, "\r\n"));
    if (has_title_) Send(Title());
    return;
  }
  Send(Title());
  // A guest can be refused as often as it likes. A wait needs an answer, so it always rings.
  if (lines.empty() || (passing.empty() && Clock::now() < next_bell_)) return;
  next_bell_ = After(kBellInterval);
  Send(Cat("\x1b]9;snapvm: ", Printable(lines.back(), kMaxTitleBytes), "\a\a"));
}

std::string Display::Menu() {
  const WindowSize size = CurrentWindowSize();
  std::string keys = Cat("  d       detach, and leave it running\r\n  ", kMenuKeyName,
                         "  send that key to the program\r\n  Enter   go back\r\n");
  if (waiting_.turn_held) keys = "  r       let the held agent go on\r\n" + keys;
  std::vector<std::string> lines;
  std::string rest = Cat("For the rest: snapctl log ", session_);
  if (!waiting_.approvals.empty()) {
    const v1::Approval& approval = waiting_.approvals.front();
    keys =
        "  a       approve it once\r\n  s       approve it for this session\r\n"
        "  x       reject it\r\n" +
        keys;
    lines.push_back(Cat("This ", Words(v1::Approval::Kind_Name(approval.kind())),
                        " waits for approval (1 of ", waiting_.approvals.size(), "):"));
    lines.push_back("  " + Printable(approval.subject()));
    for (const std::string& detail : approval.details()) lines.push_back("  " + Printable(detail));
    rest = Cat("There is more. To read it: snapctl approvals ", session_);
  } else {
    lines.assign(kept_.rbegin(), kept_.rbegin() + std::min(kept_.size(), kNoticesInMenu));
    unread_.clear();
  }
  const int free_rows = size.rows - static_cast<int>(std::ranges::count(keys, '\n')) - 6;
  return Cat(kClearScreen, "\x1b[1msnapvm: ", Printable(session_), "\x1b[m\r\n\r\n",
             FitRows(lines, std::max(free_rows, 3), size.columns, rest),
             lines.empty() ? "" : "\r\n", keys);
}

void Display::OpenMenu() {
  const MutexLock lock(mutex_);
  if (left_ || menu_) return;
  // It is not redrawn, so a key can never answer a request that has just taken another's place.
  menu_ = waiting_;
  Send(Cat(screen_.ResetModes(), "\x1b[?1049h", Menu()));
  Send(Title());
}

Waiting Display::CloseMenu() {
  const MutexLock lock(mutex_);
  if (!menu_) return {};
  // The terminal brings the main screen back by itself. It has only one other.
  Send(Cat("\x1b[?1049l", screen_.SetModes(),
           screen_.on_alternate_screen() ? kClearScreen + screen_.drawing() : ""));
  changed_.notify_all();
  return *std::exchange(menu_, std::nullopt);
}

bool Display::full_screen() const {
  const MutexLock lock(mutex_);
  return screen_.full_screen();
}

bool Display::on_alternate_screen() const {
  const MutexLock lock(mutex_);
  return screen_.on_alternate_screen();
}

std::vector<std::string> Display::Leave() {
  const MutexLock lock(mutex_);
  if (std::exchange(left_, true)) return {};
  Send(menu_ ? "\x1b[?1049l" : screen_.ResetModes());
  Send(Title());
  if (!screen_.on_alternate_screen() && !screen_.at_line_start()) Send("\r\n");
  if (screen_.full_screen()) Send("\x1b[m\x1b(B\r\x1b[J");
  menu_.reset();
  changed_.notify_all();
  std::vector<std::string> lines = std::move(unprinted_);
  std::ranges::move(DescribeWaiting(waiting_, session_), std::back_inserter(lines));
  return lines;
}

}  // namespace snapvm::cli
