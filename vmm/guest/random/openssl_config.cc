#include "vmm/guest/random/openssl_config.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/random/embedded.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr size_t kMaxConfigBytes = kMiB;

// The Debian preset's openssl.cnf includes random.cnf of these directories, so images rely on the
// names.
constexpr char kDirectory[] = "/run/snapvm/openssl";
constexpr char kForVersion3[] = "/run/snapvm/openssl/$snapvm_openssl";
constexpr char kForVersion1[] = "/run/snapvm/openssl/1";

// Older releases fail on a setting about providers. 1.1.1 ignores the pragma, and so expands the
// variable that later ones take literally. To earlier ones and to LibreSSL these lines are mere
// assignments, and the section is the least with which their `openssl req` works.
constexpr char kEntry[] = R"([req]
distinguished_name = req_distinguished_name
[req_distinguished_name]
[default]
snapvm_openssl = 1
.pragma = dollarid:on
.include = /run/snapvm/openssl/$snapvm_openssl/system.cnf
)";

// Loading one provider stops the default one from being loaded unasked.
constexpr char kSections[] = R"([snapvm_providers]
default = snapvm_default
snapvm = snapvm_provider
[snapvm_default]
activate = 1
[snapvm_provider]
module = /run/snapvm/openssl/random.so
soft_load = 1
activate = 1
[snapvm_random]
properties = ?provider=snapvm
[default]
openssl_conf = snapvm_init
nodejs_conf = snapvm_init
)";

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool HasLibrary(std::string_view name) {
  constexpr const char* kDirectories[] = {"/usr/lib/x86_64-linux-gnu/", "/usr/lib64/", "/usr/lib/",
                                          "/lib/"};
  return std::ranges::any_of(kDirectories,
                             [&](const char* each) { return Exists(Cat(each, name)); });
}

// The settings that go before `system`, which can override them. Empty if it chooses the
// cryptography by a policy, which another generator would breach, and other builds cannot read.
std::string RandomSettings(const std::string& system) {
  std::set<std::string> sections = {"snapvm_init"};
  for (absl::string_view line : absl::StrSplit(system, '\n')) {
    line = line.substr(0, line.find('#'));
    if (absl::StrContains(line, "fips") || absl::StrContains(line, "crypto-policies")) return "";
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(line, '=');
    const absl::string_view name = absl::StripAsciiWhitespace(parts.first);
    const absl::string_view value = absl::StripAsciiWhitespace(parts.second);
    const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
    if ((name == "openssl_conf" || name == "nodejs_conf") && !value.empty() && value != "default" &&
        std::ranges::all_of(value, is_plain)) {
      sections.emplace(value);
    }
  }
  std::string settings;
  // With a suffix, these stand beside the system's own `providers` and `random`.
  for (const std::string& section : sections) {
    settings += Cat("[", section,
                    "]\nproviders.snapvm = snapvm_providers\nrandom.snapvm = snapvm_random\n");
  }
  return settings + kSections;
}

// An OpenSSL under another prefix, such as conda's, would read the variable in place of its own
// file. That is a loss only if the file was edited.
bool HasEditedConfig(std::string_view path_variable) {
  for (const absl::string_view directory : absl::StrSplit(ToAbsl(path_variable), ':')) {
    if (!absl::EndsWith(directory, "/bin")) continue;
    const std::string own = Cat(directory.substr(0, directory.size() - 4), "/ssl/openssl.cnf");
    if (ReadRegularFile(own, kMaxConfigBytes) != ReadRegularFile(own + ".dist", kMaxConfigBytes)) {
      return true;
    }
  }
  return false;
}

}  // namespace

api::ImageConfig OpenSslConfig::Extend(api::ImageConfig defaults) {
  constexpr char kUsual[] = "/etc/ssl/openssl.cnf";
  constexpr char kOfFedora[] = "/etc/pki/tls/openssl.cnf";
  const std::string system = Exists(kOfFedora) ? kOfFedora : kUsual;
  const StatusOr<bool> in_use = Refresh(system);
  // A workload that has filled /run/snapvm must still be able to run what would mend that.
  if (!in_use.ok()) Warn(in_use.status());
  if (!in_use.value_or(false)) return defaults;

  std::string path = "/usr/local/bin";
  for (const std::string& entry : defaults.environment()) {
    if (entry.starts_with("OPENSSL_CONF=")) return defaults;
    if (entry.starts_with("PATH=")) path = Cat("/usr/local/bin:", entry.substr(5));
  }
  const bool older_system =
      !HasLibrary("libcrypto.so.3") && (Exists(system) || HasLibrary("libcrypto.so.1.1"));
  if (!older_system && !HasEditedConfig(path)) {
    defaults.add_environment(Cat("OPENSSL_CONF=", kDirectory, "/openssl.cnf"));
  }
  return defaults;
}

StatusOr<bool> OpenSslConfig::Refresh(const std::string& system_path) {
  const std::string entry = Cat(kDirectory, "/openssl.cnf");
  const auto sources = [&] { return StampOf(system_path) + StampOf(entry); };
  const MutexLock lock(mutex_);
  if (written_for_ == sources()) return in_use_;

  for (const char* directory : {kDirectory, kForVersion3, kForVersion1}) mkdir(directory, 0755);
  const std::string settings = RandomSettings(ReadRegularFile(system_path, kMaxConfigBytes));
  // Version 3 passes over a file that is missing, and a command may be about to install it.
  const std::string include = Cat(".include = ", system_path, "\n");
  const std::pair<std::string, std::string> files[] = {
      {Cat(kDirectory, "/random.so"), std::string(RandomProvider())},
      {Cat(kForVersion3, "/random.cnf"), settings},
      {Cat(kForVersion3, "/system.cnf"), Cat(".pragma = dollarid:off\n", settings, include)},
      {Cat(kForVersion1, "/random.cnf"), ""},
      {Cat(kForVersion1, "/system.cnf"),
       Cat(Exists(system_path) ? include : "",
           "[snapvm_init]\n[default]\nopenssl_conf = snapvm_init\n")},
      {entry, kEntry}};
  for (const auto& [path, content] : files) RETURN_IF_ERROR(ReplaceFile(path, content));
  written_for_ = sources();
  in_use_ = !settings.empty();
  return in_use_;
}

}  // namespace snapvm::guest
