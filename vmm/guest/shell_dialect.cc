#include "vmm/guest/shell_dialect.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::guest {
namespace {

// The commands that print a shell's state, in the order in which it is to be restored.
constexpr const char* kBashState[] = {"shopt -p",   "declare -p", "umask -p", "trap -p",
                                      "declare -f", "alias -p",   "set +o"};
// The first makes $_ a single line, which can be left out again.
constexpr const char* kPosixState[] = {":", "set", "export -p", "readonly -p", "trap", "set +o"};

// Variables that a shell keeps by itself.
constexpr std::string_view kOwnVariables[] = {"_",
                                              "BASHOPTS",
                                              "BASHPID",
                                              "BASH_ALIASES",
                                              "BASH_ARGC",
                                              "BASH_ARGV",
                                              "BASH_ARGV0",
                                              "BASH_CMDS",
                                              "BASH_COMMAND",
                                              "BASH_LINENO",
                                              "BASH_SOURCE",
                                              "BASH_SUBSHELL",
                                              "BASH_VERSINFO",
                                              "DIRSTACK",
                                              "EPOCHREALTIME",
                                              "EPOCHSECONDS",
                                              "EUID",
                                              "FUNCNAME",
                                              "GROUPS",
                                              "HISTCMD",
                                              "LINENO",
                                              "PIPESTATUS",
                                              "PPID",
                                              "RANDOM",
                                              "SECONDS",
                                              "SHELLOPTS",
                                              "SRANDOM",
                                              "UID"};

std::string ShellQuoted(const std::string& text) {
  return Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

bool IsWorthRestoring(std::string_view line) {
  // With these the shell would run nothing more.
  if (line == "set -o onecmd" || line == "set -o noexec") return false;
  if (line.starts_with("declare -")) {
    line.remove_prefix(line.find(' ', line.find('-')) + 1);
  } else if (line.find("='") == std::string_view::npos) {
    return true;
  }
  return std::ranges::count(kOwnVariables, line.substr(0, line.find('='))) == 0;
}

}  // namespace

std::vector<std::string> ShellDialect::Arguments() const {
  if (!bash_) return {"sh", "-i"};
  return {"bash", "--norc", "--noediting", "+H", "+o", "history", "-i"};
}

std::string ShellDialect::Builtin(std::string_view command) const {
  return Cat(bash_ ? "\\builtin " : "\\", command);
}

std::string ShellDialect::Source(const std::string& path) const { return Builtin(". " + path); }

std::string ShellDialect::SourceQuietly(const std::string& path) const {
  return Cat("! ", Source(path), "\n");
}

// bash would show a sourced file in BASH_SOURCE, and sh would name it in its messages.
//
// After a failed ${NAME:?} or `set -u`, an interactive bash goes on with the next line, unless the
// lines are one command. Not all scripts parse as one: some set extglob, or have a syntax error.
std::string ShellDialect::RunScript(const std::string& path, bool has_lines,
                                    const std::string& streams) const {
  if (!bash_) return Source(path) + streams;
  const auto eval = [&](std::string_view before, std::string_view after) {
    return Builtin(Cat("eval -- \"", before, "$(<", path, ")", after, "\""));
  };
  if (!has_lines) return eval("", "") + streams;
  return Cat("if ( ", eval(Builtin("exit 0; ( { "), "\n\n} )"), " ); then ", eval("{ ", "\n\n}"),
             streams, "; else ", eval("", ""), streams, "; fi");
}

std::string ShellDialect::Script(const std::string& script) const {
  return Cat(bash_ ? script : "\\eval " + ShellQuoted(script), "\n");
}

std::string ShellDialect::Traps(const std::string& on_exit) const {
  const auto trap = [&](const std::string& commands, int signal) {
    return Builtin(Cat("trap '{ ", commands, "; } >/dev/null 2>&1' ", signal, "\n"));
  };
  const std::string abort = Cat(Builtin("trap - INT; "), Builtin("kill -INT $$; "), Builtin(":"));
  return trap(Source(on_exit), 0) + trap(abort, kAbortSignal);
}

// Each command has its own redirection, or the output of a DEBUG trap would be saved too.
std::string ShellDialect::SaveState(const std::string& path, const std::string& marker) const {
  std::string line = Cat("! { >|", path);
  const auto add = [&](const auto& commands) {
    for (const char* command : commands) line += Cat(" && ", Builtin(command), " >>", path);
  };
  bash_ ? add(kBashState) : add(kPosixState);
  if (!bash_) line += Cat(R"( && { \command echo -n 'umask '; \command umask; \:; } >>)", path);
  return Cat(line, " && >|", marker, "; }; \\:\n");
}

std::string ShellDialect::RestoreState(std::string_view saved) {
  std::string script;
  for (const absl::string_view line : absl::StrSplit(ToAbsl(saved), '\n')) {
    if (IsWorthRestoring(ToStd(line))) script += Cat(line, "\n");
  }
  return script;
}

std::string ShellDialect::ReturnToDirectory() const {
  const std::string cd = bash_ ? "\\builtin cd" : "\\command cd";
  return Cat(Builtin(R"(set -- "${PWD-}" "${OLDPWD-}" && )"), cd, R"( -- "$1" && OLDPWD=$2 && )",
             Builtin("set --"));
}

std::string ShellDialect::ChangeDirectory(const std::string& directory) const {
  return Cat(bash_ ? "\\builtin cd " : "\\command cd ",
             ShellQuoted(directory[0] == '/' ? directory : "./" + directory));
}

std::string ShellDialect::Export(const std::string& entry) const {
  return Builtin("export " + ShellQuoted(entry));
}

// bash calls a terminal that it does not know dumb.
std::string ShellDialect::DefaultTerminal() const {
  return Cat("case ${TERM-dumb} in dumb) ! ", Export("TERM=xterm"), "; esac");
}

std::string ShellDialect::Unset(const std::string& name) const {
  return Builtin("unset -v " + name);
}

bool IsVariableName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

}  // namespace snapvm::guest
