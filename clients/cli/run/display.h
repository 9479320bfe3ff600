// The user's screen, which a guest's program and snapctl share.
#pragma once

#include <condition_variable>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "base/time.h"
#include "clients/cli/run/notices.h"
#include "clients/cli/run/screen.h"

namespace snapvm::cli {

// A notice is a line between the lines of a plain program. Over a full-screen one it draws nothing:
// it goes to the window's title, with a bell and a desktop notification, and waits in the menu.
// Safe from any thread.
class Display {
 public:
  Display(int fd, std::string session) : fd_(fd), session_(std::move(session)) {}

  // The program's output. Waits while the menu is open.
  Status Write(std::string_view bytes);

  // Shows a program that has printed `screen` so far, in place of the present one.
  void Replace(Screen screen);

  // Printable lines that are new. `kept` are also listed in the menu, and on leaving.
  void Notify(const std::vector<std::string>& kept, const std::vector<std::string>& passing = {},
              const std::optional<Waiting>& waiting = std::nullopt);

  // The menu takes the whole screen, and holds the program's output back, so that it cannot forge
  // what the user approves.
  void OpenMenu();
  // Returns what the menu offered to decide on.
  Waiting CloseMenu();

  bool full_screen() const;
  bool on_alternate_screen() const;

  // Gives the terminal back in its usual modes, at the start of a line, and shows nothing more.
  // Returns the notices that were not printed as lines, and what still waits.
  std::vector<std::string> Leave();

 private:
  void Send(std::string_view bytes) const;
  std::string Title() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string Menu() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int fd_;
  const std::string session_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  Screen screen_ ABSL_GUARDED_BY(mutex_);
  Waiting waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> kept_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> unprinted_ ABSL_GUARDED_BY(mutex_);
  std::string unread_ ABSL_GUARDED_BY(mutex_);  // The latest kept notice, until the menu shows it.
  bool has_title_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline next_bell_ ABSL_GUARDED_BY(mutex_);
  std::optional<Waiting> menu_ ABSL_GUARDED_BY(mutex_);  // What it shows, while it is open.
  bool left_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::cli
