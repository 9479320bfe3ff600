#include "clients/gateway/e2b/templates/scripts.h"

#include <initializer_list>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

constexpr char kBuildFunctions[] = R"sh(set -e
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
# Finds the line of the file $1 whose name or number is $2.
find_entry() {
  [ -f "$1" ] || return 1
  while IFS=: read -r name _ number group _ home _ || [ -n "$name" ]; do
    if [ "$name" = "$2" ] || [ "$number" = "$2" ]; then return 0; fi
  done < "$1"
  return 1
}
append() { [ ! -s "$1" ] || [ -z "$(tail -c 1 "$1")" ] || echo >> "$1"; echo "$2" >> "$1"; }
add_user() {
  case $1 in *[!0-9]*) ;; *) return 0 ;; esac
  if find_entry /etc/passwd "$1"; then return 0; fi
  uid=1000 shell=/bin/sh
  while find_entry /etc/passwd $uid || find_entry /etc/group $uid; do uid=$((uid + 1)); done
  [ ! -x /bin/bash ] || shell=/bin/bash
  mkdir -p /etc "/home/$1"
  if find_entry /etc/group "$1"; then gid=$number; else gid=$uid; append /etc/group "$1:x:$gid:"; fi
  append /etc/passwd "$1:x:$uid:$gid::/home/$1:$shell"
  [ ! -f /etc/shadow ] || append /etc/shadow "$1:*:::::::"
  for file in /etc/skel/.[!.]* /etc/skel/*; do
    [ ! -e "$file" ] || [ -e "/home/$1/${file##*/}" ] || cp -R "$file" "/home/$1"
  done
  chown -Rh "$uid:$gid" "/home/$1"
}
# This also holds for a sudo that a later step installs.
allow_sudo() {
  mkdir -p /etc/sudoers.d
  echo "$1 ALL=(ALL:ALL) NOPASSWD: ALL" > "/etc/sudoers.d/e2b-$(echo "$1" | tr . _)"
  chmod 440 /etc/sudoers.d/e2b-*
}
# Sets $owner to USER:GROUP, for chown.
find_owner() {
  case $1 in *:*) owner=$1; return 0 ;; esac
  if find_entry /etc/passwd "$1"; then owner=$number:$group; else owner=$1:$1; fi
}
# Makes a directory and its parents. Those that are new belong to $owner.
make_directory() {
  if [ -d "$1" ]; then return 0; fi
  make_directory "$(dirname "$1")"
  [ -d "$1" ] || { mkdir "$1" && chown "$owner" "$1"; } || exit 1
}
)sh";

// Its arguments: the source, the destination, the owner, the mode, the user and the directory.
constexpr char kCopyScript[] = R"sh(trap 'rm -rf /.e2b-build' EXIT
# Moves what is in $1 into $2. Directories that are there, or links to them, are merged into.
merge() (
  from=$1 to=$2
  set --
  for entry in "$from"/* "$from"/.[!.]* "$from"/..?*; do
    [ -e "$entry" ] || [ -L "$entry" ] || continue
    place=$to/${entry##*/}
    if [ -d "$entry" ] && [ ! -L "$entry" ] && [ -d "$place" ]; then
      merge "$entry" "$place"
      continue
    fi
    if [ -L "$place" ] || { [ -d "$entry" ] && [ -f "$place" ]; }; then rm "$place"; fi
    set -- "$@" "$entry"
    if [ $# -ge 200 ]; then mv -f "$@" "$to/"; set --; fi
  done
  [ $# = 0 ] || mv -f "$@" "$to/"
)
mkdir /.e2b-build/files
# BusyBox does not recognize a short gzip file by itself.
case $(head -c 2 /.e2b-build/archive) in "$(printf '\037\213')") gzip=z ;; *) gzip= ;; esac
tar -x${gzip}f /.e2b-build/archive -C /.e2b-build/files
source=/.e2b-build/files/$1 target=$2 directory=$6
[ -e "$source" ] || [ -L "$source" ] || { echo "source path does not exist: $1" >&2; exit 1; }
if [ -z "$directory" ] && find_entry /etc/passwd "${5%%:*}"; then directory=$home; fi
case $target in /*) ;; *) target=$directory/$target ;; esac
find_owner "$3"
chown -Rh "$owner" "$source"
[ -z "$4" ] || [ -L "$source" ] || chmod -R "$4" "$source"
if [ -d "$source" ] && [ ! -L "$source" ]; then
  make_directory "$target"
  merge "$source" "$target"
else
  case $target in */ | */.) make_directory "$target" ;; esac
  make_directory "$(dirname "$target")"
  mv -f "$source" "$target"
fi)sh";

// The guest agent is process 1, which this spares.
constexpr char kEndProcesses[] = "kill -9 -1 2> /dev/null || true\n";

constexpr char kFinalizeScript[] = R"sh(if find_entry /etc/passwd user && [ -d /home/user ]; then
  chown -Rh "$number:$group" /home/user
fi
mkdir -p /code
for directory in /code /usr/local; do [ ! -d $directory ] || chmod -R a+rwX $directory; done
df -Pk / | { read -r _; read -r _ _ _ free _; echo "$free"; })sh";

std::string QuoteForShell(const std::string& word) {
  return Cat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

// `purpose` begins the command line, which is what a session's log shows.
v1::CommandSpec RootScript(const char* purpose, const std::string& script,
                           std::initializer_list<std::string> arguments = {}) {
  v1::CommandSpec spec = ShellCommand(Cat("# ", purpose, "\n", kBuildFunctions, script), "0:0");
  spec.add_argv(purpose);
  for (const std::string& argument : arguments) spec.add_argv(argument);
  return spec;
}

// The client has matched any pattern, and its archive holds only the matches. So what is copied is
// the directory before the pattern.
std::string SourceInArchive(std::string source) {
  if (const size_t pattern = source.find_first_of("*?[{"); pattern != std::string::npos) {
    source.resize(source.rfind('/', pattern) + 1);
  }
  while (source.ends_with('/')) source.pop_back();
  return source;
}

}  // namespace

v1::CommandSpec ShellCommand(const std::string& script, const std::string& user) {
  v1::CommandSpec spec;
  for (const char* word : {"/bin/sh", "-c"}) spec.add_argv(word);
  spec.add_argv(script);
  spec.set_user(user);
  spec.set_directory("/");
  return spec;
}

v1::CommandSpec PrepareCommand() {
  return RootScript("prepare", Cat(kEndProcesses, "add_user user; allow_sudo user"));
}

v1::CommandSpec FinalizeCommand() {
  return RootScript("finalize", Cat(kEndProcesses, kFinalizeScript));
}

StatusOr<std::optional<v1::CommandSpec>> InstructionCommand(const Instruction& step,
                                                            const BuildContext& context) {
  const std::vector<std::string>& args = step.args;
  switch (step.kind) {
    case Instruction::Kind::kRun:
      return ShellCommand(InContext(args[0], context), args[1].empty() ? context.user : args[1]);
    case Instruction::Kind::kCopy: {
      ASSIGN_OR_RETURN(const std::string target, context.Expand(args[1]));
      ASSIGN_OR_RETURN(const std::string owner,
                       context.Expand(args[2].empty() ? context.user : args[2]));
      return RootScript(
          "COPY", kCopyScript,
          {SourceInArchive(args[0]), target, owner, args[3], context.user, context.directory});
    }
    case Instruction::Kind::kWorkdir:
      return RootScript("WORKDIR", R"(find_owner "$1"; make_directory "$2")",
                        {context.user, context.directory});
    case Instruction::Kind::kUser:
      return RootScript("USER", R"(add_user "$1"; [ "$2" != true ] || allow_sudo "$1")",
                        {context.user.substr(0, context.user.find(':')), args[1]});
    case Instruction::Kind::kEnv:
      break;
  }
  return std::nullopt;
}

std::string InContext(const std::string& script, const BuildContext& context) {
  // Debian's /etc/profile overwrites PATH, so that is put back afterwards.
  const std::string inner =
      Cat(R"(case $PATH in *"$E2B_PATH"*) ;; *) PATH=$E2B_PATH:$PATH ;; esac; )",
          "unset E2B_PATH; ", script);
  std::string outer =
      Cat("set -- ", QuoteForShell(inner), "\n",
          context.directory.empty() ? "cd 2> /dev/null\n"
                                    : Cat("cd ", QuoteForShell(context.directory), " || exit\n"),
          "shell=/bin/bash; [ -x $shell ] || shell=/bin/sh\nexec env --");
  for (const auto& [name, value] : context.variables) {
    outer += " " + QuoteForShell(Cat(name, "=", value));
  }
  const auto path = context.variables.find("PATH");
  return Cat(outer, " E2B_PATH=",
             path != context.variables.end() ? QuoteForShell(path->second) : R"("$PATH")",
             R"( $shell -l -c "$1")");
}

// E2B installs ss in every template for waitForPort, and we install nothing.
std::string PortableReadyCheck(const std::string& check) {
  absl::string_view digits = check;
  uint32_t port = 0;
  if (!absl::ConsumePrefix(&digits, R"([ -n "$(ss -Htuln sport = :)") ||
      !absl::ConsumeSuffix(&digits, R"x()" ])x") || !absl::SimpleAtoi(digits, &port)) {
    return check;
  }
  // 0A is a TCP socket that listens, and 07 one for UDP.
  return absl::StrFormat("grep -sqE ':%04X 0+:0000 0[7A] ' /proc/net/tcp* /proc/net/udp*", port);
}

v1::CommandSpec RetryCommand(const v1::CommandSpec& check) {
  v1::CommandSpec spec = ShellCommand(R"(until "$@"; do sleep 1; done)", check.user());
  spec.set_directory(check.directory());
  spec.add_argv("ready");
  spec.mutable_argv()->MergeFrom(check.argv());
  return spec;
}

}  // namespace snapvm::gateway
