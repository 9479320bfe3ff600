#include "clients/cli/run/key.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "base/sha256.h"
#include "base/text.h"
#include "clients/cli/output.h"
#include "snapvm/secret.h"

namespace snapvm::cli {
namespace {

struct ChosenKey {
  std::string variable;
  v1::Secret secret;
};

std::string KeyInVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

// The variable's own name is for the profile's own endpoint, since `secret set` keeps a secret's
// hosts.
std::string NameForHost(const std::string& variable, const std::string& host) {
  return Cat("AT_", absl::AsciiStrToUpper(Sha256Hex(host).substr(0, 8)), "_", variable);
}

bool GoesTo(const v1::Secret& secret, const std::string& host) {
  return std::ranges::any_of(secret.hosts(), [&](const std::string& each) {
    return each == host || (each.starts_with("*.") && host.ends_with(each.substr(1)));
  });
}

class KeyFinder {
 public:
  KeyFinder(const Client& client, const Profile& profile, std::vector<v1::Secret> stored)
      : client_(client), profile_(profile), stored_(std::move(stored)) {}

  // A variable that is set says which kind of key the user means.
  StatusOr<ChosenKey> Choose() const {
    for (const Profile::Secret& kind : profile_.secrets) {
      const std::string value = KeyInVariable(kind.name);
      if (value.empty()) continue;
      const v1::Secret* secret = Find(kind.name);
      if (secret == nullptr) return Store(kind.name, value);
      PrintNotice(Cat("using the key that is stored, and not $", kind.name,
                      "; to change it: snapctl secret set ", secret->name()));
      return ChosenKey{kind.name, *secret};
    }
    for (const Profile::Secret& kind : profile_.secrets) {
      if (const v1::Secret* secret = Find(kind.name)) return ChosenKey{kind.name, *secret};
    }
    return Ask();
  }

 private:
  const v1::Secret* Named(const std::string& name) const {
    const auto found = std::ranges::find(stored_, name, &v1::Secret::name);
    return found == stored_.end() ? nullptr : &*found;
  }

  const v1::Secret* Find(const std::string& variable) const {
    for (const std::string& name : {variable, NameForHost(variable, profile_.endpoint.host)}) {
      const v1::Secret* secret = Named(name);
      if (secret != nullptr && GoesTo(*secret, profile_.endpoint.host)) return secret;
    }
    return nullptr;
  }

  StatusOr<ChosenKey> Ask() const {
    std::string variable = profile_.secrets.front().name;
    const std::string& host = profile_.endpoint.host;
    if (isatty(STDIN_FILENO) == 0) {
      return absl::FailedPreconditionError(Cat(profile_.name, " needs a key for ", host, "; set $",
                                               variable,
                                               ", or run this on a terminal to be asked"));
    }
    PrintNotice(Cat(profile_.name, " needs a key for ", host,
                    ". The daemon keeps it, and it never enters the VM."));
    const char* typed = getpass(Cat(variable, " (not shown): ").c_str());
    if (typed == nullptr) return ErrnoError("read the key");
    const std::string value(absl::StripAsciiWhitespace(typed));
    if (value.empty()) return absl::InvalidArgumentError("no key was given");
    for (const Profile::Secret& kind : profile_.secrets) {
      if (!kind.prefix.empty() && value.starts_with(kind.prefix)) variable = kind.name;
    }
    return Store(variable, value);
  }

  StatusOr<ChosenKey> Store(const std::string& variable, const std::string& value) const {
    const std::string& host = profile_.endpoint.host;
    v1::SetSecretRequest request;
    const bool plain = profile_.own_endpoint && Named(variable) == nullptr;
    request.set_name(plain ? variable : NameForHost(variable, host));
    request.set_value(value);
    request.add_hosts(host);
    const StatusOr<v1::Secret> secret = SecretClient(client_).Set(request);
    if (absl::IsPermissionDenied(secret.status())) {
      return absl::PermissionDeniedError(
          Cat("this token may not store a key; ask an admin to add ", variable,
              " to its ceiling, after: snapctl secret set ", variable, " --host ", host));
    }
    RETURN_IF_ERROR(Annotate(secret.status(), variable));
    PrintNotice(Cat("stored the key as the secret ", secret->name(), ", for ", host));
    return ChosenKey{variable, *secret};
  }

  const Client& client_;
  const Profile& profile_;
  const std::vector<v1::Secret> stored_;
};

}  // namespace

Status GrantKey(const Client& client, const Profile& profile, v1::CreateSessionRequest& request) {
  if (profile.secrets.empty()) return OkStatus();
  ASSIGN_OR_RETURN(std::vector<v1::Secret> stored, SecretClient(client).List());
  ASSIGN_OR_RETURN(const ChosenKey key, KeyFinder(client, profile, std::move(stored)).Choose());
  const std::string& name = key.secret.name();
  if (key.secret.unreadable()) {
    return absl::FailedPreconditionError(
        Cat("the daemon cannot read its secret ", name, "; run: snapctl secret set ", name));
  }
  request.mutable_policy()->add_secrets(name);
  request.mutable_policy()->add_exclusive_secrets(name);
  if (name != key.variable) {
    request.mutable_settings()->add_environment(Cat(key.variable, "=", key.secret.placeholder()));
  }
  return OkStatus();
}

}  // namespace snapvm::cli
