// A scratch directory for the programs that images are made with, which Ctrl-C does not leave
// behind.
#pragma once

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace snapvm::cli {

struct Tool {
  std::vector<std::string> argv;
  // The Debian package to install if the program is missing.
  std::string package;
  // Unset: this process's own. Either way, TMPDIR is the workspace.
  std::optional<std::vector<std::string>> environment;
  // Is called some ten times a second, with the last line of the program's standard error.
  std::function<void(std::string_view last_line)> on_tick;
};

// While one exists, SIGINT, SIGTERM and SIGHUP stop the program that it runs, and reach this
// process only once the directory is gone. So do nothing slow but Run. One at a time.
class Workspace {
 public:
  // In $TMPDIR, else in /var/tmp.
  static StatusOr<std::unique_ptr<Workspace>> Create();

  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  // Absolute. Other users may pass through it, as apt and mmdebstrap change users.
  const std::string& path() const { return path_; }

  // CANCELLED if a signal is being held. Slow work other than Run calls this now and then.
  static Status CheckNoSignal();

  // Runs a program in the directory, for at most two hours. Returns its standard output as a file
  // without a name, which may outlive the workspace. A failure quotes the program's own errors.
  StatusOr<Fd> Run(const Tool& tool) const;
  StatusOr<std::string> RunForText(const Tool& tool) const;

 private:
  Workspace();

  std::string path_;
  std::vector<struct sigaction> earlier_actions_;
};

// What a program's standard error says went wrong, in one line.
std::string ErrorSummary(std::string_view log);

}  // namespace snapvm::cli
