// A guest's network as a whole. Each part is an Ethernet frame from the guest.

#include <netinet/in.h>
#include <sys/socket.h>

#include "server/net/router.h"
#include "tests/fuzz/inputs.h"
#include "vmm/addresses.h"

namespace snapvm::fuzz::gateway_target {
namespace {

using namespace std::string_literals;
namespace net = server::net;
using server::Destination;
using server::Lease;
using server::NetworkVerdict;

constexpr char kName[] = "a.test";
constexpr size_t kIp = 14;
constexpr size_t kBody = kIp + 20;
constexpr uint8_t kSynAck = net::Segment::kSyn | net::Segment::kAck;

// Lets connections get as far as the dialling, and no further: nothing leaves this process.
class DoorlessWarden final : public server::ConnectionPolicy {
  NetworkVerdict JudgeLookup(const std::string& name) const override {
    return {name.ends_with(".test") ? v1::ACTION_ALLOW : v1::ACTION_DENY};
  }
  NetworkVerdict Judge(const Destination& destination) const override {
    // Another name would be looked up.
    if (destination.host == kName) return {v1::ACTION_ALLOW};
    return {destination.port == 22 ? v1::ACTION_ASK : v1::ACTION_DENY};
  }
  NetworkVerdict JudgeAddress(const Destination&, const std::string&) const override { return {}; }
  Lease Ask(const Destination&, std::function<void(NetworkVerdict)>) override { return {}; }
  Lease Watch(std::function<void()>) override { return {}; }
};

bool SumsToOnes(std::string bytes) {
  bytes.resize((bytes.size() + 1) / 2 * 2);
  uint64_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += 2) sum += NumberAt(bytes, at, 2);
  return sum % 0xffff == 0;
}

bool IsTcp(std::string_view frame) {
  return frame.size() >= kBody + 20 && NumberAt(frame, 12, 2) == 0x800 &&
         frame[kIp + 9] == IPPROTO_TCP;
}

// It is one that the guest's kernel takes, and it accepts no connection but to the name server.
void CheckAnswer(const std::string& frame) {
  SNAPVM_CHECK(frame.starts_with(vmm::kGuestMac));
  if (frame == net::ArpReply()) return;
  SNAPVM_CHECK(NumberAt(frame, kIp + 2, 2) == frame.size() - kIp);
  SNAPVM_CHECK(NumberAt(frame, kIp + 16, 4) == vmm::kGuestAddress);
  SNAPVM_CHECK(SumsToOnes(frame.substr(kIp, 20)));
  if (frame[kIp + 9] == IPPROTO_ICMP) SNAPVM_CHECK(SumsToOnes(frame.substr(kBody)));
  if (!IsTcp(frame)) return;
  SNAPVM_CHECK(SumsToOnes(BigEndian(IPPROTO_TCP + frame.size() - kBody, 2) +  //
                          frame.substr(kBody - 8)));
  if (frame[kBody + 13] != kSynAck) return;
  SNAPVM_CHECK(NumberAt(frame, kIp + 12, 4) == vmm::kGatewayAddress);
  SNAPVM_CHECK(NumberAt(frame, kBody, 2) == 53);
}

bool Run(std::string_view input) {
  SocketPair sockets = MakeSocketPair(SOCK_SEQPACKET).value();
  const int guest = sockets.theirs.get();
  net::Link link(std::move(sockets.ours));
  net::NameTable names;
  const auto log = std::make_shared<net::ConnectionLog>();
  const server::EgressOptions options{.hosts = {{kName, {"127.0.0.1"}}}};
  static server::Shares shares;
  net::Router router(
      link, names,
      {std::make_shared<server::Egress>(options, &shares), std::make_shared<DoorlessWarden>(), log},
      {}, [] {});

  std::vector<pollfd> wanted;
  uint32_t first_sequence = 0;
  bool resolved = false;
  for (std::string frame : Parts(input)) {
    // The daemon's numbers start at random, so the input's acknowledgements count from there.
    if (IsTcp(frame)) {
      frame.replace(kBody + 8, 4, BigEndian(NumberAt(frame, kBody + 8, 4) + first_sequence, 4));
    }
    SNAPVM_CHECK(send(guest, frame.data(), frame.size(), 0) == std::ssize(frame));
    router.Advance(wanted);
    for (const pollfd& entry : wanted) SNAPVM_CHECK(entry.fd < 0);
    char buffer[16 << 10];
    for (ssize_t size = 0; (size = recv(guest, buffer, sizeof buffer, MSG_DONTWAIT)) > 0;) {
      const std::string answer(buffer, size);
      CheckAnswer(answer);
      if (IsTcp(answer) && answer[kBody + 13] == kSynAck) {
        first_sequence = NumberAt(answer, kBody + 4, 4);
      }
      resolved = resolved || answer.find("\1a\4test") != std::string::npos;
    }
  }
  router.Recheck();
  router.Cut("the input has ended");
  for (const net::ConnectionLog::Entry& entry : log->OfferPending()) {
    SNAPVM_CHECK(IsPrintable(entry.connection.host()) && IsPrintable(entry.connection.detail()));
  }
  return resolved;
}

std::string Ethernet(uint16_t type) {
  return Cat(vmm::kGatewayMac, vmm::kGuestMac, BigEndian(type, 2));
}

std::string Ip(uint32_t to, uint8_t protocol, const std::string& body) {
  return Cat(Ethernet(0x800), "\x45\0"s, BigEndian(20 + body.size(), 2), "id\x40\0\x40"s,
             BigEndian(protocol, 1), "\0\0"s, BigEndian(vmm::kGuestAddress, 4), BigEndian(to, 4),
             body);
}

std::string Udp(uint16_t port, const std::string& data) {
  return Ip(vmm::kGatewayAddress, IPPROTO_UDP,
            Cat("me", BigEndian(port, 2), BigEndian(8 + data.size(), 2), "\0\0"s, data));
}

std::string Tcp(uint32_t to, uint16_t port, uint8_t flags, uint32_t sequence = 0,
                uint32_t acknowledged = 0, const std::string& data = "") {
  return Ip(to, IPPROTO_TCP,
            Cat("me", BigEndian(port, 2), BigEndian(sequence, 4), BigEndian(acknowledged, 4),
                "\x70", BigEndian(flags, 1), "\xff\xff\0\0\0\0\2\4\5\xb4\1\3\3\7"s, data));
}

Inputs Seeds() {
  using enum net::Segment::Flag;
  constexpr uint32_t kGateway = vmm::kGatewayAddress;
  constexpr uint32_t kElsewhere = 0xc0000201;  // 192.0.2.1
  const std::string header = "id\1\0\0\1\0\0\0\0\0\0"s;
  const std::string query = header + "\1a\4test\0\0\1\0\1"s;
  const std::string arp =
      Cat(Ethernet(0x806), "\0\1\x08\0\6\4\0\1"s, std::string(16, 'x'), BigEndian(kGateway, 4));
  return {
      Join({arp, Udp(53, query), Tcp(net::NameTable().AddressOf(kName), 443, kSyn),
            Tcp(kElsewhere, 22, kSyn), Tcp(kElsewhere, 22, kSyn, 9), Tcp(kElsewhere, 80, kSyn)}),
      Join({Tcp(kGateway, 53, kSyn), Tcp(kGateway, 53, kAck, 1, 1, Counted(2, query)),
            Tcp(kGateway, 53, kAck | kFin, 27, 43), Tcp(kGateway, 53, kAck, 28, 44)}),
      Join({Udp(53, query), Udp(53, header + "\2_x\4_tcp\1b\0\0\x21\0\1"s), Udp(123, "time"),
            Ip(kElsewhere, IPPROTO_ICMP, "\x08\0ping"s), Ethernet(0x86dd) + std::string(40, '6')})};
}

const bool kRegistered = Register({"gateway", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::gateway_target
