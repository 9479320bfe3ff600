// ssh into a session. Each login runs an sshd of its own there, as a step, on the command's input
// and output. So nothing listens, and the daemon's checks and record apply as to any command.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/follower.h"
#include "clients/cli/output.h"
#include "clients/cli/user_directories.h"

namespace snapvm::cli {
namespace {

// Its arguments are the user and the public key. SetEnv hands on the variables that this command
// has, but for those that describe its own user and shell. RES_OPTIONS keeps the audit library from
// looking up the peer, which sshd calls UNKNOWN.
constexpr char kServeLogin[] = R"sh(sshd=$(PATH=$PATH:/usr/sbin:/sbin; command -v sshd) || {
  echo "this guest has no sshd; install openssh-server in it" >&2; exit 127; }
id -u "$1" >/dev/null && mkdir -p /run/sshd && d=$(mktemp -d /run/ssh-login.XXXXXX) || exit
trap 'rm -rf "$d"' EXIT
chmod 755 "$d" && echo "$2" >"$d/keys" && ssh-keygen -q -t ed25519 -N '' -f "$d/host" || exit
variables=$(awk 'BEGIN { for (name in ENVIRON) {
  if (name ~ /^(HOME|USER|LOGNAME|SHELL|SHLVL|PWD|OLDPWD|TERM|AWK.*PATH|_)$/) continue
  entry = name "=" ENVIRON[name]; gsub(/[\\"]/, "\\\\&", entry); printf " \"%s\"", entry } }')
[ -e /etc/pam.d/sshd ] && pam=-oUsePAM=yes || pam=
[ -z "$pam" ] && grep -qs "^$1:!" /etc/shadow && {
  echo "sshd refuses a locked account; as root, run: echo '$1:*' | chpasswd -e" >&2; exit 1; }
RES_OPTIONS=attempts:0 "$sshd" -i -e -f /dev/null -h "$d/host" $pam -o LogLevel=FATAL \
  -o "AllowUsers=$1" -o "AuthorizedKeysFile=$d/keys" \
  -o StrictModes=no -o AuthenticationMethods=publickey \
  -o ClientAliveInterval=60 -o PrintMotd=no -o "Subsystem=sftp internal-sftp" \
  -o "AcceptEnv=*" -o "SetEnv=$variables")sh";

// The guest is a server that nobody trusts, so it is offered nothing of the user's. Its key needs
// no check, since the daemon's connection says who it is.
constexpr char kHostSettings[] = R"(  IdentitiesOnly yes
  IdentityAgent none
  PreferredAuthentications publickey
  ForwardAgent no
  ForwardX11 no
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR
)";

bool IsPlainWord(std::string_view word) {
  return !word.empty() && word.front() != '-' && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  });
}

// ssh expands % in it, and then hands it to a shell.
std::string ProxyWord(const std::string& word) {
  return Cat(" '", absl::StrReplaceAll(word, {{"'", "'\\''"}, {"%", "%%"}}), "'");
}

// The path of the private key, which is made on first use.
StatusOr<std::string> LoginKey() {
  ASSIGN_OR_RETURN(const std::string directory, UserConfigDirectory());
  const std::string path = directory + "/ssh_key";
  if (access(path.c_str(), F_OK) == 0) return path;
  if (!FindProgram("ssh-keygen").ok()) {
    return absl::FailedPreconditionError(
        "ssh-keygen is not installed; install Debian's package openssh-client");
  }
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(directory)));
  const std::string draft = Cat(path, ".", Hex(RandomBytes(8)));
  RETURN_IF_ERROR(RunProgram({.argv = {"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C",
                                       "snapvm", "-f", draft}},
                             After(std::chrono::minutes(1)))
                      .status());
  // Of two runs at once, the first one's key stays.
  const Status placed = link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST
                            ? OkStatus()
                            : ErrnoError("keep the key");
  unlink(draft.c_str());
  unlink((draft + ".pub").c_str());
  RETURN_IF_ERROR(placed);
  return path;
}

// ssh knows users only by name.
StatusOr<std::string> LoginUser(const Context& context, const v1::Session& session) {
  if (context.Has("user")) return context.Value("user");
  const StatusOr<v1::Image> image = context.client().GetImage(session.image());
  if (ReasonOf(image.status()) == v1::IMAGE_NOT_FOUND) return "root";
  RETURN_IF_ERROR(image.status());
  const std::string user = image->config().user().substr(0, image->config().user().find(':'));
  if (user.empty() || user == "0") return "root";
  if (!absl::ascii_isdigit(user[0])) return user;
  return UsageError(
      Cat("the image's user is ", Quoted(user), ", and ssh needs a name; give --user"));
}

Status PrintSshConfig(Context& context) {
  if (context.json()) return UsageError("ssh-config prints a file for ssh, and has no --json");
  ASSIGN_OR_RETURN(const v1::Session session, context.client().GetSession(context.operand(0)));
  ASSIGN_OR_RETURN(const std::string user, LoginUser(context, session));
  const std::string alias = context.Has("host") ? context.Value("host") : session.name();
  for (const std::string& word : {alias, user}) {
    if (!IsPlainWord(word))
      return UsageError(Cat(Quoted(word), " is not a name; use letters, digits, '.', '_' and '-'"));
  }
  ASSIGN_OR_RETURN(const std::string key, LoginKey());
  ASSIGN_OR_RETURN(
      const std::string public_key,
      RunProgram({.argv = {"ssh-keygen", "-y", "-f", key}}, After(std::chrono::minutes(1))));

  // An editor starts ssh with none of this shell's variables, and in another directory.
  std::error_code ignored;
  std::string address = context.client().address();
  if (address.starts_with("unix:"))
    address = "unix:" + std::filesystem::absolute(address.substr(5), ignored).string();
  std::string proxy = "env" + ProxyWord("SNAPVM_ADDR=" + address);
  if (const char* authorities = std::getenv("SNAPVM_CA_FILE");
      authorities != nullptr && *authorities != '\0') {
    proxy +=
        ProxyWord("SNAPVM_CA_FILE=" + std::filesystem::absolute(authorities, ignored).string());
  }
  proxy += Cat(ProxyWord(std::filesystem::read_symlink("/proc/self/exe", ignored)), " ssh-proxy",
               ProxyWord(session.name()), " '%r'",
               ProxyWord(std::string(absl::StripAsciiWhitespace(public_key))));
  if (proxy.find('\n') != std::string::npos || key.find_first_of("\n\"\\") != std::string::npos) {
    return absl::FailedPreconditionError(
        Cat("ssh's configuration cannot spell a path in ", Quoted(key + " " + proxy)));
  }
  return Print(Cat("Host ", alias, "\n  User ", user, "\n  ProxyCommand ", proxy,
                   "\n  IdentityFile \"", absl::StrReplaceAll(key, {{"%", "%%"}}), "\"\n",
                   kHostSettings));
}

Status ServeLogin(Context& context) {
  const std::string user = context.operand(1);
  if (!IsPlainWord(user)) return UsageError(Cat(Quoted(user), " is not a user's name"));
  v1::ExecRequest request;
  request.set_session(context.operand(0));
  (*request.mutable_labels())["ssh"] = user;
  v1::CommandSpec& spec = *request.mutable_spec();
  for (const std::string& word :
       std::vector<std::string>{"sh", "-c", Cat(": ssh login as ", user, "\n", kServeLogin), "ssh",
                                user, context.operand(2)}) {
    spec.add_argv(word);
  }
  spec.set_user("0:0");
  spec.set_open_input(true);
  // ssh sends this as it leaves, when its last words may not have been passed on yet.
  std::signal(SIGHUP, SIG_IGN);
  ASSIGN_OR_RETURN(const int status,
                   FollowCommand({.session = request.session(), .input = true, .signals = true},
                                 [&] { return context.client().Exec(request); }));
  context.set_exit_status(status);
  return OkStatus();
}

}  // namespace

void AddSshCommands(Commands& commands) {
  commands.push_back(
      {.name = "ssh-config",
       .operands = "SESSION",
       .summary = "prints the settings by which ssh and editors reach a session",
       .details = "No port is opened. The guest needs OpenSSH's server, as the Debian preset has. "
                  "Each login is a step, and has the session's variables. A token is not printed: "
                  "ssh needs it in SNAPVM_TOKEN.",
       .options = {{"user", "USER", "logs in as this user; default: the image's", 'u'},
                   {"host", "ALIAS", "what ssh calls it; default: the session's name"}},
       .examples = {"snapctl ssh-config work > work.conf; ssh -F work.conf work"},
       .run = PrintSshConfig});
  commands.push_back({.name = "ssh-proxy",
                      .operands = "SESSION USER PUBLIC_KEY",
                      .summary = "serves one ssh login on stdin and stdout",
                      .details = "This is the ProxyCommand that 'snapctl ssh-config' prints.",
                      .examples = {"snapctl ssh-proxy work root \"$(cat key.pub)\""},
                      .run = ServeLogin,
                      .passes_exit_status = true});
}

}  // namespace snapvm::cli
