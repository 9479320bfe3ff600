#include "policy/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace snapvm::policy {
namespace {

constexpr int kEmbeddingBits = 96;
using Embedding = std::array<uint8_t, kEmbeddingBits / 8>;
constexpr Embedding kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr Embedding kNat64 = {0, 0x64, 0xff, 0x9b};

constexpr std::pair<std::string_view, std::string_view> kGuarded[] = {
    {"0.0.0.0/8", "loopback"},  // Linux connects 0.0.0.0 to the host itself.
    {"127.0.0.0/8", "loopback"},
    {"::/127", "loopback"},
    {"10.0.0.0/8", "private"},
    {"172.16.0.0/12", "private"},
    {"192.168.0.0/16", "private"},
    {"100.64.0.0/10", "private"},  // Carrier-grade NAT, and many VPNs.
    {"198.18.0.0/15", "private"},
    {"fc00::/7", "private"},
    {"fec0::/10", "private"},
    {"169.254.0.0/16", "link-local"},
    {"fe80::/10", "link-local"},
    {"169.254.169.254", "metadata"},
    {"169.254.170.2", "metadata"},
    {"169.254.170.23", "metadata"},
    {"100.100.100.200", "metadata"},
    {"168.63.129.16", "metadata"},
    {"192.0.0.192", "metadata"},
    {"fd00:ec2::23", "metadata"},
    {"fd00:ec2::254", "metadata"},
    {"fd20:ce::254", "metadata"},
    {"224.0.0.0/4", "multicast"},
    {"ff00::/8", "multicast"},
    // These wrap an IPv4 address, which a relay would reach on the guest's behalf.
    {"2002::/16", "tunnel"},
    {"2001::/32", "tunnel"},
    {"64:ff9b:1::/48", "tunnel"},
    {"192.88.99.0/24", "tunnel"},
    {"192.0.0.0/24", "reserved"},
    {"240.0.0.0/4", "reserved"},
    // All of IPv6 but 2000::/3, which alone is public.
    {"::/3", "reserved"},
    {"4000::/2", "reserved"},
    {"8000::/1", "reserved"},
};

std::vector<GuardedBlock> GuardedBlocks() {
  std::vector<GuardedBlock> blocks;
  for (const auto& [text, kind] : kGuarded) {
    const std::optional<Range> range = Range::Parse(text);
    SNAPVM_CHECK(range.has_value());
    blocks.push_back({*range, kind});
  }
  return blocks;
}

}  // namespace

std::optional<Range> Range::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string address(text.substr(0, slash));
  Range range;
  range.v6_ = address.find(':') != std::string::npos;
  if (address.find('\0') != std::string::npos ||
      inet_pton(range.v6_ ? AF_INET6 : AF_INET, address.c_str(), range.bytes_.data()) != 1) {
    return std::nullopt;
  }
  const int most = range.bits_ = range.v6_ ? 128 : 32;
  if (slash != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data() + slash + 1, end, range.bits_);
    if (error != std::errc() || rest != end || range.bits_ < 0 || range.bits_ > most) {
      return std::nullopt;
    }
  }
  if (range.Widened(range.bits_) != range) return std::nullopt;

  const auto begins = [&](const Embedding& prefix) {
    return std::equal(prefix.begin(), prefix.end(), range.bytes_.begin());
  };
  if (!range.v6_ || range.bits_ < kEmbeddingBits || !(begins(kMapped) || begins(kNat64))) {
    return range;
  }
  Range embedded;
  std::copy(range.bytes_.begin() + kMapped.size(), range.bytes_.end(), embedded.bytes_.begin());
  embedded.bits_ = range.bits_ - kEmbeddingBits;
  return embedded;
}

Range Range::Widened(int bits) const {
  Range wider = *this;
  wider.bits_ = bits;
  for (uint8_t& byte : wider.bytes_) {
    byte &= static_cast<uint8_t>(0xff00 >> std::clamp(bits, 0, 8));
    bits -= 8;
  }
  return wider;
}

bool Range::Contains(const Range& other) const {
  return other.bits_ >= bits_ && other.Widened(bits_) == *this;
}

std::string Range::Text() const {
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(v6_ ? AF_INET6 : AF_INET, bytes_.data(), text, sizeof text);
  return is_address() ? text : Cat(text, "/", bits_);
}

const GuardedBlock* GuardedBlockOf(const Range& range) {
  static const std::vector<GuardedBlock>& blocks = *new std::vector(GuardedBlocks());
  const GuardedBlock* smallest = nullptr;
  for (const GuardedBlock& block : blocks) {
    if (!block.range.Contains(range)) continue;
    if (smallest == nullptr || block.range.bits() > smallest->range.bits()) smallest = &block;
  }
  return smallest;
}

}  // namespace snapvm::policy
