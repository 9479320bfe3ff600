// The Ethernet frames on a guest's link. Pure functions; any input is safe.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace snapvm::server::net {

// The two ends of an exchange, whichever way a packet goes.
struct Flow {
  uint32_t address = 0;  // What the guest sends to.
  uint16_t port = 0;
  uint16_t guest_port = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 takes the implied `!= 0` for a pointer's.
  auto operator<=>(const Flow&) const = default;
};

struct Segment {
  enum Flag : uint8_t { kFin = 1, kSyn = 2, kReset = 4, kPush = 8, kAck = 16 };

  Flow flow;
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  uint8_t flags = 0;
  uint16_t window = 0;
  // These two only with kSyn.
  std::optional<uint16_t> max_segment_bytes;
  std::optional<uint8_t> window_shift;
  std::string_view data;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool opens() const { return (flags & (kSyn | kAck | kReset)) == kSyn; }
};

struct Datagram {
  Flow flow;
  std::string_view data;
  std::string_view packet;  // For Unreachable.
};

// The guest asks for the gateway's hardware address.
struct ArpRequest {};

// An attempt to reach another host by anything but TCP or UDP over IPv4.
struct UnsupportedPacket {
  const char* what;
  std::optional<uint32_t> address;
  std::string_view packet;  // For Unreachable. Empty if it gets no answer.
  std::string ipv6_address;
};

// The first stands for what needs no answer: damage, broadcasts and a link's own chatter.
using Packet = std::variant<std::monostate, ArpRequest, Segment, Datagram, UnsupportedPacket>;

// The result points into `frame`. Checksums are not verified: the link damages nothing, and no
// packet is passed on as it came.
Packet ParseFrame(std::string_view frame);

// The rest make frames for the guest.

// All of the frame but the segment's data, which must follow.
std::string SegmentHeaders(const Segment& segment);
std::string DatagramFrame(const Flow& flow, std::string_view data);
std::string ArpReply();

// ICMP's codes.
enum class Obstacle : uint8_t { kPortClosed = 3, kProhibited = 13 };
std::string Unreachable(std::string_view packet, Obstacle obstacle);

// Such as "192.0.2.1".
std::string AddressText(uint32_t address);

}  // namespace snapvm::server::net
