#include "server/net/packet.h"

#include <arpa/inet.h>
#include <net/ethernet.h>

#include <cstring>

#include "server/net/bytes.h"
#include "vmm/addresses.h"

namespace snapvm::server::net {
namespace {

using vmm::kGatewayAddress;
using vmm::kGuestAddress;
using vmm::kMacBytes;

constexpr size_t kIpHeaderBytes = 20;
constexpr size_t kTcpHeaderBytes = 20;
constexpr size_t kUdpHeaderBytes = 8;

enum TcpOption : uint8_t { kEnd = 0, kPadding = 1, kMaxSegment = 2, kWindowShift = 3 };

// Ethernet and IPv4, with the sizes of their addresses.
constexpr std::string_view kArpPrefix("\0\1\x08\0\6\4", 6);
enum ArpOperation : uint16_t { kArpRequest = 1, kArpReply = 2 };

void ReadOptions(std::string_view bytes, Segment& segment) {
  Reader options(bytes);
  while (true) {
    const uint32_t kind = options.Number(1);
    if (kind == kEnd) return;
    if (kind == kPadding) continue;
    const uint32_t size = options.Number(1);
    if (size < 2) return;
    const std::string_view value = options.Bytes(size - 2);
    const uint32_t number = Reader(value).Number(value.size());
    if (kind == kMaxSegment && value.size() == 2) segment.max_segment_bytes = number;
    if (kind == kWindowShift && value.size() == 1) segment.window_shift = number;
  }
}

Flow ReadFlow(uint32_t address, Reader& in) {
  Flow flow{.address = address};
  flow.guest_port = in.Number(2);
  flow.port = in.Number(2);
  return flow;
}

Packet ParseTcp(uint32_t address, Reader in) {
  Segment segment{.flow = ReadFlow(address, in)};
  segment.sequence = in.Number(4);
  segment.acknowledged = in.Number(4);
  const size_t header_bytes = (in.Number(1) >> 4) * 4;
  segment.flags = in.Number(1);
  segment.window = in.Number(2);
  in.Bytes(4);  // The checksum and the urgent pointer.
  if (header_bytes < kTcpHeaderBytes) return {};
  const std::string_view options = in.Bytes(header_bytes - kTcpHeaderBytes);
  if (!in.ok()) return {};
  if (segment.has(Segment::kSyn)) ReadOptions(options, segment);
  segment.data = in.rest();
  return segment;
}

Packet ParseIpv4(std::string_view packet) {
  Reader in(packet);
  const uint32_t version_and_size = in.Number(1);
  const size_t header_bytes = (version_and_size & 0xf) * 4;
  in.Bytes(1);
  const size_t total_bytes = in.Number(2);
  in.Bytes(2);
  const uint32_t fragment = in.Number(2) & 0x3fff;  // Its offset, and whether more follow.
  in.Bytes(1);
  const uint32_t protocol = in.Number(1);
  in.Bytes(2);
  const uint32_t source = in.Number(4);
  const uint32_t address = in.Number(4);
  if (version_and_size >> 4 != 4 || header_bytes < kIpHeaderBytes || total_bytes < header_bytes ||
      total_bytes > packet.size() || IN_MULTICAST(address) || address == INADDR_BROADCAST) {
    return {};
  }
  packet = packet.substr(0, total_bytes);
  if (source != kGuestAddress) return UnsupportedPacket{"a forged sender", address};
  if (fragment != 0) return UnsupportedPacket{"an IP fragment", address, packet};

  Reader body(packet.substr(header_bytes));
  if (protocol == IPPROTO_TCP) return ParseTcp(address, body);
  if (protocol == IPPROTO_UDP) {
    const Flow flow = ReadFlow(address, body);
    body.Bytes(4);  // The size and the checksum.
    return body.ok() ? Packet(Datagram{flow, body.rest(), packet}) : Packet();
  }
  if (protocol != IPPROTO_ICMP) return UnsupportedPacket{"this IP protocol", address, packet};
  // This is how a guest answers a name server whose client has left.
  constexpr uint32_t kUnreachable = 3;
  if (body.Number(1) == kUnreachable) return {};
  return UnsupportedPacket{"ICMP", address, packet};
}

Packet ParseIpv6(Reader in) {
  in.Bytes(24);
  const std::string_view address = in.Bytes(sizeof(in6_addr));
  if (!in.ok() || address.starts_with('\xff')) return {};
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(AF_INET6, address.data(), text, sizeof text);
  return UnsupportedPacket{.what = "IPv6", .ipv6_address = text};
}

Packet ParseArp(Reader in) {
  const bool request = in.Bytes(kArpPrefix.size()) == kArpPrefix && in.Number(2) == kArpRequest;
  in.Bytes(kMacBytes + 4 + kMacBytes);
  return request && in.Number(4) == kGatewayAddress ? Packet(ArpRequest{}) : Packet();
}

// Ones' complement addition gives the same bytes in either byte order, and at any width.
uint64_t Sum(std::string_view bytes) {
  uint64_t sum = 0;
  uint32_t word = 0;
  const char* next = bytes.data();
  size_t left = bytes.size();
  for (; left >= sizeof word; left -= sizeof word, next += sizeof word) {
    std::memcpy(&word, next, sizeof word);
    sum += word;
  }
  word = 0;
  if (left > 0) std::memcpy(&word, next, left);
  return sum + word;
}

void SetChecksum(std::string& frame, size_t offset, uint64_t sum) {
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  const auto checksum = static_cast<uint16_t>(~sum);
  std::memcpy(&frame[offset], &checksum, sizeof checksum);
}

std::string EthernetHeader(uint16_t type) {
  std::string frame(vmm::kGuestMac, kMacBytes);
  frame.append(vmm::kGatewayMac, kMacBytes);
  PutNumber(frame, 2, type);
  return frame;
}

std::string IpHeaders(uint32_t source, uint8_t protocol, size_t body_bytes) {
  constexpr uint16_t kVersionAndSize = 0x4500;
  constexpr uint32_t kNeverFragment = 0x4000;
  constexpr uint8_t kHops = 64;
  std::string frame = EthernetHeader(ETHERTYPE_IP);
  PutNumber(frame, 2, kVersionAndSize);
  PutNumber(frame, 2, kIpHeaderBytes + body_bytes);
  PutNumber(frame, 4, kNeverFragment);
  PutNumber(frame, 1, kHops);
  PutNumber(frame, 1, protocol);
  PutNumber(frame, 2, 0);
  PutNumber(frame, 4, source);
  PutNumber(frame, 4, kGuestAddress);
  SetChecksum(frame, ETH_HLEN + 10, Sum(std::string_view(frame).substr(ETH_HLEN)));
  return frame;
}

}  // namespace

Packet ParseFrame(std::string_view frame) {
  Reader in(frame);
  in.Bytes(2 * kMacBytes);
  switch (in.Number(2)) {
    case ETHERTYPE_IP:
      return ParseIpv4(in.rest());
    case ETHERTYPE_IPV6:
      return ParseIpv6(in);
    case ETHERTYPE_ARP:
      return ParseArp(in);
    default:
      return {};
  }
}

std::string SegmentHeaders(const Segment& segment) {
  std::string options;
  if (segment.max_segment_bytes) {
    options += {kMaxSegment, 4};
    PutNumber(options, 2, *segment.max_segment_bytes);
  }
  if (segment.window_shift) {
    options += {kPadding, kWindowShift, 3};
    PutNumber(options, 1, *segment.window_shift);
  }
  const size_t header_bytes = kTcpHeaderBytes + options.size();
  const size_t body_bytes = header_bytes + segment.data.size();
  std::string frame = IpHeaders(segment.flow.address, IPPROTO_TCP, body_bytes);
  const size_t start = frame.size();
  PutNumber(frame, 2, segment.flow.port);
  PutNumber(frame, 2, segment.flow.guest_port);
  PutNumber(frame, 4, segment.sequence);
  PutNumber(frame, 4, segment.acknowledged);
  PutNumber(frame, 1, header_bytes / 4 << 4);
  PutNumber(frame, 1, segment.flags);
  PutNumber(frame, 2, segment.window);
  PutNumber(frame, 4, 0);
  frame += options;
  // It also covers the protocol, the size and the two addresses, which come just before.
  SetChecksum(frame, start + 16,
              htons(IPPROTO_TCP) + htons(body_bytes) +
                  Sum(std::string_view(frame).substr(start - 8)) + Sum(segment.data));
  return frame;
}

std::string DatagramFrame(const Flow& flow, std::string_view data) {
  std::string frame = IpHeaders(flow.address, IPPROTO_UDP, kUdpHeaderBytes + data.size());
  PutNumber(frame, 2, flow.port);
  PutNumber(frame, 2, flow.guest_port);
  PutNumber(frame, 2, kUdpHeaderBytes + data.size());
  PutNumber(frame, 2, 0);  // No checksum.
  return frame.append(data);
}

std::string ArpReply() {
  std::string frame = EthernetHeader(ETHERTYPE_ARP).append(kArpPrefix);
  PutNumber(frame, 2, kArpReply);
  PutNumber(frame.append(vmm::kGatewayMac, kMacBytes), 4, kGatewayAddress);
  PutNumber(frame.append(vmm::kGuestMac, kMacBytes), 4, kGuestAddress);
  return frame;
}

std::string Unreachable(std::string_view packet, Obstacle obstacle) {
  constexpr size_t kQuotedBytes = 128;
  std::string message = {3, static_cast<char>(obstacle), 0, 0, 0, 0, 0, 0};
  message += packet.substr(0, kQuotedBytes);
  SetChecksum(message, 2, Sum(message));
  return IpHeaders(kGatewayAddress, IPPROTO_ICMP, message.size()) + message;
}

std::string AddressText(uint32_t address) {
  const in_addr binary{htonl(address)};
  char text[INET_ADDRSTRLEN] = {};
  return inet_ntop(AF_INET, &binary, text, sizeof text);
}

}  // namespace snapvm::server::net
