// The link between a guest and the daemon. Every guest has a link of its own, so all have the same
// addresses. Snapshots remember them: they are a stored format.
#pragma once

#include <cstdint>

namespace snapvm::vmm {

// All are in 198.18.0.0/15, which is set aside for test benches and so hides no real host.
inline constexpr uint32_t kOwnNetwork = 0xc6120000;
inline constexpr uint32_t kOwnNetworkMask = 0xfffe0000;
inline constexpr uint32_t kGatewayAddress = 0xc613ff01;  // 198.19.255.1, also the name server.
inline constexpr uint32_t kGuestAddress = 0xc613ff02;
inline constexpr uint32_t kLinkMask = 0xfffffffc;

inline constexpr char kGatewayMac[] = "\x52\x54\xc6\x13\xff\x01";
inline constexpr char kGuestMac[] = "\x52\x54\xc6\x13\xff\x02";
inline constexpr int kMacBytes = 6;

// Each frame costs the same few system calls and an interrupt, whatever its size.
inline constexpr int kMtuBytes = 65520;

}  // namespace snapvm::vmm
