#include "server/access/listen_config.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/home.h"
#include "base/log.h"
#include "base/units.h"
#include "server/access/certificate.h"
#include "server/access/token_socket.h"

namespace snapvm::server {
namespace {

using v1::HostCheck;

constexpr size_t kMinSecretBytes = 16;
constexpr size_t kMaxSecretBytes = 1024;

class Checker {
 public:
  Checker(const ListenOptions& options, v1::Daemon& report) : options_(options), report_(report) {}

  ListenConfig Run() {
    CheckGroup();
    if (!options_.token_socket.empty()) CheckTokenSocket();
    if (!options_.admin_token_file.empty()) CheckOperatorSecret();
    if (options_.listen) CheckTls(*options_.listen);
    return doors_;
  }

 private:
  void Add(const char* name, HostCheck::Result result, const std::string& detail,
           const std::string& remedy = "") {
    HostCheck& check = *report_.add_checks();
    check.set_name(name);
    check.set_result(result);
    check.set_detail(Printable(detail));
    check.set_remedy(Printable(remedy));
  }

  // Nothing if it cannot be read, which is then on the report.
  std::optional<std::string> Read(const char* flag, const std::string& path, bool secret) {
    StatusOr<std::string> text = ReadFile(path, kMiB);
    if (!text.ok()) {
      Add(flag, HostCheck::FAILED, Cat(text.status().message()),
          Cat("give --", flag, " a file that snapvmd can read"));
      return std::nullopt;
    }
    struct stat info {};
    if (secret && stat(path.c_str(), &info) == 0 && (info.st_mode & S_IROTH) != 0) {
      Add(flag, HostCheck::WARNING, Cat("the file given as --", flag, " is open to every user"),
          "take their permission away with chmod o-r");
    }
    return std::string(absl::StripPrefix(*text, "\xef\xbb\xbf"));
  }

  void CheckGroup() {
    const std::string& name = options_.socket_group;
    if (name.empty()) return Add("socket", HostCheck::PASSED, "open to the daemon's user alone");
    gid_t id = 0;
    if (const group* found = getgrnam(name.c_str())) {
      id = found->gr_gid;
    } else if (!absl::SimpleAtoi(name, &id) || id == static_cast<gid_t>(-1)) {
      return Add("socket", HostCheck::FAILED, Cat("there is no group ", Quoted(name)),
                 "make it with addgroup, or give another --socket-group");
    }
    if (geteuid() != 0 && getegid() != id && group_member(id) == 0) {
      return Add("socket", HostCheck::FAILED,
                 Cat("the daemon's user is not in the group ", Quoted(name)),
                 "join it and log in again, or give another --socket-group");
    }
    doors_.group = id;
    Add("socket", HostCheck::PASSED, Cat("members of the group ", name, " are admins"));
  }

  void CheckTokenSocket() {
    constexpr char kName[] = "token-socket";
    const std::string& path = options_.token_socket;
    if (const Status usable = CheckTokenSocketPath(path); !usable.ok()) {
      return Add(kName, HostCheck::FAILED, Cat(usable.message()),
                 "give --token-socket a path such as /run/snapvm/token.sock");
    }
    doors_.token_socket = path;
    Add(kName, HostCheck::PASSED, Cat("anyone with a token may use ", Quoted(path)));
  }

  void CheckOperatorSecret() {
    constexpr char kName[] = "admin-token-file";
    const std::optional<std::string> text = Read(kName, options_.admin_token_file, true);
    if (!text) return;
    const std::string secret(absl::StripAsciiWhitespace(*text));
    std::string fault;
    if (secret.empty()) {
      fault = "is empty";
    } else if (!std::ranges::all_of(secret, absl::ascii_isgraph)) {
      fault = "holds more than one word of plain ASCII";
    } else if (secret.size() < kMinSecretBytes || secret.size() > kMaxSecretBytes) {
      fault = Cat("holds ", secret.size(), " characters, and must hold ", kMinSecretBytes, " to ",
                  kMaxSecretBytes);
    } else {
      doors_.operator_secret = secret;
      return;
    }
    Add(kName, HostCheck::FAILED,
        Cat("the token file ", Quoted(options_.admin_token_file), " ", fault),
        "put a secret in it, as from 'openssl rand -hex 32'");
  }

  void CheckTls(const HostPort& address) {
    const std::optional<std::string> chain = Read("tls-cert", options_.tls_cert, false);
    const std::optional<std::string> key = Read("tls-key", options_.tls_key, true);
    if (!chain || !key) return;
    const StatusOr<std::string> expiry = CheckCertificate(*chain, *key);
    if (!expiry.ok()) {
      return Add("tls", HostCheck::FAILED, Cat(expiry.status().message()),
                 "give --tls-cert a valid certificate and --tls-key its key, both as PEM");
    }
    doors_.tcp = {address, *chain, *key};
    Add("tls", HostCheck::PASSED, Cat("the certificate is valid until ", *expiry));
  }

  const ListenOptions& options_;
  v1::Daemon& report_;
  ListenConfig doors_;
};

bool LetsThrough(const std::string& directory, gid_t group) {
  struct stat info {};
  return stat(directory.c_str(), &info) == 0 &&
         (info.st_mode & (info.st_gid == group ? S_IXGRP : S_IXOTH)) != 0;
}

Status Share(const std::string& path, gid_t group, mode_t mode) {
  if (chown(path.c_str(), -1, group) == 0 && chmod(path.c_str(), mode) == 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("give ", Quoted(path), " to the socket's group"));
}

}  // namespace

ListenConfig CheckListenOptions(const ListenOptions& options, v1::Daemon& report) {
  return Checker(options, report).Run();
}

Status SetSocketAccess(const std::string& home, std::optional<gid_t> group) {
  const std::string socket = SocketPath(home);
  if (!group) {
    return chmod(socket.c_str(), 0600) == 0 ? OkStatus() : ErrnoError("set the socket's mode");
  }
  if (!LetsThrough(home, *group)) RETURN_IF_ERROR(Share(home, *group, 0710));
  std::error_code error;
  for (auto above = std::filesystem::canonical(home, error); above.has_relative_path();) {
    above = above.parent_path();
    if (LetsThrough(above, *group)) continue;
    Log(LogLevel::kWarning, "the socket's group may be unable to pass through ",
        Quoted(above.native()), "; open it with chmod o+x, or give another --home");
  }
  return Share(socket, *group, 0660);
}

}  // namespace snapvm::server
