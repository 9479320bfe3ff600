// What the agent says to a persistent shell, in the words of bash or of a POSIX sh.
//
// The user may define any function or alias, and set any option. So bash is told `\builtin`, and sh
// is given special builtins, which no function hides. No line may fail, for the sake of `set -e`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace snapvm::guest {

// On this signal the shell drops the rest of its command, once its foreground process has ended.
inline constexpr int kAbortSignal = 64;

class ShellDialect {
 public:
  explicit ShellDialect(bool bash) : bash_(bash) {}

  bool is_bash() const { return bash_; }

  // An interactive shell survives SIGINT and most errors, and names no script in its messages.
  std::vector<std::string> Arguments() const;

  // The command that runs a file. SourceQuietly is a whole line, which drops the file's status.
  std::string Source(const std::string& path) const;
  std::string SourceQuietly(const std::string& path) const;

  // The content of the file that holds the user's `script`, and the command that runs that file
  // with the redirections `streams`.
  std::string Script(const std::string& script) const;
  std::string RunScript(const std::string& path, bool has_lines, const std::string& streams) const;

  // Sets the traps: on kAbortSignal, and on exit to run the file `on_exit`.
  std::string Traps(const std::string& on_exit) const;

  // Writes the shell's state to `path`, and then makes `marker`.
  std::string SaveState(const std::string& path, const std::string& marker) const;

  // What to run in a new shell with no variables, to give it a state that was saved.
  static std::string RestoreState(std::string_view saved);

  // Single commands, which may fail. The first follows RestoreState.
  std::string ReturnToDirectory() const;
  std::string ChangeDirectory(const std::string& directory) const;
  std::string Export(const std::string& entry) const;
  std::string Unset(const std::string& name) const;
  std::string DefaultTerminal() const;

 private:
  std::string Builtin(std::string_view command) const;

  bool bash_;
};

// Whether a shell can have a variable of this name.
bool IsVariableName(std::string_view name);

}  // namespace snapvm::guest
