#include "vmm/guest/trust.h"

#include <unistd.h>

#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr size_t kMaxBundleBytes = 4 * kMiB;

// Of Debian and Alpine, Fedora, SUSE, and OpenSSL itself.
constexpr const char* kSystemBundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

// Each of these names a file that takes the place of the system's.
constexpr const char* kBundleVariables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",   "REQUESTS_CA_BUNDLE",
    "PIP_CERT",      "AWS_CA_BUNDLE",  "CARGO_HTTP_CAINFO"};

// The file that the image sets `variable` to, if any.
std::string FileOf(const api::ImageConfig& defaults, std::string_view variable) {
  std::string path;
  for (const std::string& entry : defaults.environment()) {
    if (entry.starts_with(Cat(variable, "="))) path = entry.substr(variable.size() + 1);
  }
  return path;
}

std::string SystemBundle(const api::ImageConfig& defaults) {
  if (std::string own = FileOf(defaults, "SSL_CERT_FILE"); !own.empty()) return own;
  for (const char* path : kSystemBundles) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

}  // namespace

Status CaTrust::Extend(const std::string& authority, const api::ImageConfig& defaults,
                       api::CommandSpec& spec) {
  const std::string bundle = Cat(kRunDirectory, "/ca-bundle.pem");
  const std::string extra = Cat(kRunDirectory, "/ca-extra.pem");
  const std::string apt = Cat(kRunDirectory, "/apt.conf");
  std::vector<std::string> variables = {"NODE_EXTRA_CA_CERTS=" + extra, "APT_CONFIG=" + apt};
  for (const char* name : kBundleVariables) variables.push_back(Cat(name, "=", bundle));
  variables.insert(variables.end(), spec.session_environment().begin(),
                   spec.session_environment().end());
  spec.mutable_session_environment()->Assign(variables.begin(), variables.end());

  const std::string system = SystemBundle(defaults);
  const std::string own_extra = FileOf(defaults, "NODE_EXTRA_CA_CERTS");
  const auto sources = [&] {
    return Cat(authority, StampOf(system), StampOf(own_extra), StampOf(bundle));
  };
  const MutexLock lock(mutex_);
  if (written_for_ == sources()) return OkStatus();
  RETURN_IF_ERROR(ReplaceFile(extra, authority + ReadRegularFile(own_extra, kMaxBundleBytes)));
  RETURN_IF_ERROR(ReplaceFile(apt, Cat("Acquire::https::CAInfo \"", bundle, "\";\n")));
  RETURN_IF_ERROR(ReplaceFile(bundle, authority + ReadRegularFile(system, kMaxBundleBytes)));
  written_for_ = sources();
  return OkStatus();
}

}  // namespace snapvm::guest
