#include "vmm/guest/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/fd.h"
#include "base/text.h"
#include "vmm/addresses.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr char kLinkName[] = "eth0";

sockaddr SocketAddress(uint32_t address) {
  const sockaddr_in specific{.sin_family = AF_INET, .sin_addr = {htonl(address)}};
  sockaddr general{};
  std::memcpy(&general, &specific, sizeof general);
  return general;
}

ifreq RequestFor(std::string_view interface) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

}  // namespace

Status BringUpLoopback() {
  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request = RequestFor("lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  if (ioctl(control.get(), SIOCSIFFLAGS, &request) != 0) return ErrnoError("bring loopback up");
  return OkStatus();
}

Status BringUpEthernet() {
  // IPv6 leads nowhere, and without a route it fails at once. The kernel may not have it at all.
  WriteSetting(AT_FDCWD, "/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1").IgnoreError();
  // A connection may wait an hour for an approver. The daemon answers all others in seconds.
  RETURN_IF_ERROR(WriteSetting(AT_FDCWD, "/proc/sys/net/ipv4/tcp_syn_retries", "40"));

  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request = RequestFor(kLinkName);
  const auto set = [&](unsigned long what) { return ioctl(control.get(), what, &request) == 0; };
  request.ifr_mtu = vmm::kMtuBytes;
  if (!set(SIOCSIFMTU)) return ErrnoError("set up eth0, which needs the driver virtio_net");
  request.ifr_addr = SocketAddress(vmm::kGuestAddress);
  if (!set(SIOCSIFADDR)) return ErrnoError("give eth0 its address");
  request.ifr_netmask = SocketAddress(vmm::kLinkMask);
  if (!set(SIOCSIFNETMASK)) return ErrnoError("give eth0 its mask");
  request.ifr_flags = IFF_UP | IFF_RUNNING;
  if (!set(SIOCSIFFLAGS)) return ErrnoError("bring eth0 up");

  rtentry route{.rt_dst = SocketAddress(0),
                .rt_gateway = SocketAddress(vmm::kGatewayAddress),
                .rt_genmask = SocketAddress(0),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  if (ioctl(control.get(), SIOCADDRT, &route) != 0) return ErrnoError("add the default route");
  return OkStatus();
}

}  // namespace snapvm::guest
