// Child processes, started from an argument list and never through a shell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace snapvm {

struct SpawnOptions {
  // argv[0] is looked up as FindProgram does.
  std::vector<std::string> argv;
  // "NAME=value" entries. Unset: this process's own.
  std::optional<std::vector<std::string>> environment;
  // The child's descriptor N is a copy of fds[N], or /dev/null for -1. It gets no others.
  std::vector<int> fds = {-1, 1, 2};
  // Empty: this process's own.
  std::string directory;
  // Keeps the terminal's Ctrl-C from reaching the child.
  bool own_session = false;
};

// Owns a child process: destruction kills and reaps it. The kernel also kills it when the *thread*
// that spawned it ends, so no crash of ours leaves it running.
class Child {
 public:
  static StatusOr<Child> Spawn(const SpawnOptions& options);

  // Takes over a child that another one has made for us, with CLONE_PARENT.
  static StatusOr<Child> Adopt(pid_t pid);

  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }

  // Becomes readable when the child has ended.
  int pidfd() const { return pidfd_.get(); }

  // Safe from any thread, and after the child's end.
  void Signal(int signal) const;

  // The exit status, or 128+N for signal N. Safe from any thread, any number of times: the child
  // is reaped only on destruction, so its pid stays its own until then.
  StatusOr<int> Wait(Deadline deadline) const;

 private:
  Child(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_;
  Fd pidfd_;
};

// The path of a program: `name` itself if it has a slash, else from PATH, /usr/sbin and /sbin.
StatusOr<std::string> FindProgram(const std::string& name);

// Runs a program to its end and returns its standard output (at most 16 MiB). If it fails, the
// error quotes the end of its standard error. `options.fds` is ignored.
StatusOr<std::string> RunProgram(SpawnOptions options, Deadline deadline);

// The directory that holds the running program.
StatusOr<std::string> ProgramDirectory();

// This release's version, such as "0.1.0".
std::string_view Version();

}  // namespace snapvm
