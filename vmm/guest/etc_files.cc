#include "vmm/guest/etc_files.h"

#include <arpa/inet.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/addresses.h"
#include "vmm/guest/identity.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr size_t kMaxEtcFileBytes = 8 * kMiB;

bool HasWord(const std::string& text, const std::string& word) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"));
    if (std::find(words.begin(), words.end(), word) != words.end()) return true;
  }
  return false;
}

// The guest's own name is not here, since it differs in each fork. The name server knows it.
Status WriteHosts() {
  constexpr char kPath[] = "/etc/hosts";
  const std::string hosts = ReadRegularFile(kPath, kMaxEtcFileBytes);
  std::error_code absent;
  const uintmax_t size = std::filesystem::file_size(kPath, absent);
  if (HasWord(hosts, "localhost") || (!absent && size != hosts.size())) return OkStatus();
  return ReplaceFile(kPath,
                     "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + hosts);
}

// No other name server can be reached.
Status WriteResolvConf() {
  constexpr char kPath[] = "/etc/resolv.conf";
  const in_addr server{htonl(vmm::kGatewayAddress)};
  char address[INET_ADDRSTRLEN] = {};
  inet_ntop(AF_INET, &server, address, sizeof address);
  if (HasWord(ReadRegularFile(kPath, kMaxEtcFileBytes), address)) return OkStatus();
  return ReplaceFile(kPath, Cat("nameserver ", address, "\n"));
}

Status LinkEtcFile(const char* path, const char* target) {
  std::error_code not_a_link;
  if (std::filesystem::read_symlink(path, not_a_link) == target) return OkStatus();
  unlink(path);
  return symlink(target, path) == 0 ? OkStatus() : ErrnoError(path);
}

}  // namespace

Status WriteEtcFiles() {
  mkdir("/etc", 0755);
  Status status = WriteHosts();
  status.Update(WriteResolvConf());
  status.Update(LinkEtcFile("/etc/hostname", kHostNameFile));
  if (access("/etc/mtab", F_OK) != 0) status.Update(LinkEtcFile("/etc/mtab", "/proc/mounts"));
  return status;
}

}  // namespace snapvm::guest
