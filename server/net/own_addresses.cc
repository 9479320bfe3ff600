#include "server/net/own_addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <memory>

#include "base/mutex.h"
#include "base/time.h"

namespace snapvm::server {
namespace {

StatusOr<std::set<policy::Range>> ListOwnAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return ErrnoError("list the host's own addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  std::set<policy::Range> addresses;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* address = each->ifa_addr;
    char text[INET6_ADDRSTRLEN] = {};
    if (address != nullptr && address->sa_family == AF_INET) {
      inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text,
                sizeof text);
    } else if (address != nullptr && address->sa_family == AF_INET6) {
      inet_ntop(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, text,
                sizeof text);
    }
    if (const std::optional<policy::Range> range = policy::Range::Parse(text))
      addresses.insert(*range);
  }
  return addresses;
}

}  // namespace

StatusOr<std::set<policy::Range>> OwnAddresses() {
  static Mutex mutex;
  static StatusOr<std::set<policy::Range>> known ABSL_GUARDED_BY(mutex);
  static Deadline expiry ABSL_GUARDED_BY(mutex);
  const MutexLock lock(mutex);
  if (!known.ok() || Clock::now() >= expiry) {
    known = ListOwnAddresses();
    expiry = After(std::chrono::seconds(1));
  }
  return known;
}

}  // namespace snapvm::server
