// IP addresses and ranges, and those among them that only an explicit rule opens.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace snapvm::policy {

// All addresses that share their first `bits()` bits. One address is the smallest range.
class Range {
 public:
  // Reads "10.0.0.1", "10.0.0.0/8", "fd00::1" or "fd00::/8". An IPv4 address in IPv6's mapped or
  // NAT64 form becomes the IPv4 address, so that no rule can be dodged by its spelling. Nothing if
  // `text` is none of these, or has bits set past its prefix.
  static std::optional<Range> Parse(std::string_view text);

  int bits() const { return bits_; }
  bool is_address() const { return bits_ == (v6_ ? 128 : 32); }

  // The range of `bits` bits, at most `bits()`, that this lies in.
  Range Widened(int bits) const;
  bool Contains(const Range& other) const;

  std::string Text() const;

  // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 takes the implied `!= 0` for a pointer's.
  auto operator<=>(const Range&) const = default;

 private:
  bool v6_ = false;
  std::array<uint8_t, 16> bytes_{};
  int bits_ = 0;
};

// Addresses that lead to this host, its neighbours or its cloud's credentials.
struct GuardedBlock {
  Range range;
  std::string_view kind;  // Such as "loopback" or "metadata".
};

// The smallest guarded block that `range` lies in, or null. A rule opens an address there only if
// the rule lies within that block too: 0.0.0.0/0 opens none, and 169.254.0.0/16 no metadata.
const GuardedBlock* GuardedBlockOf(const Range& range);

}  // namespace snapvm::policy
