// What a VMM sends to its disk.

#include <sys/socket.h>

#include "base/units.h"
#include "tests/fuzz/inputs.h"
#include "vmm/nbd_server.h"

namespace snapvm::fuzz::nbd_target {
namespace {

constexpr size_t kDiskBytes = 16 * kKiB;
constexpr size_t kRequestBytes = 28;
constexpr uint32_t kRequestMagic = 0x25609513;
// The greeting, and the three answers to Go.
constexpr size_t kHandshakeBytes = 18 + 32 + 34 + 20;

class SmallDisk final : public vmm::Disk {
 public:
  Status Read(uint64_t offset, std::span<char> buffer) override {
    SNAPVM_CHECK(offset <= kDiskBytes && buffer.size() <= kDiskBytes - offset);
    bytes_.copy(buffer.data(), buffer.size(), offset);
    return OkStatus();
  }

  Status Write(uint64_t offset, std::string_view data) override {
    SNAPVM_CHECK(offset <= kDiskBytes && data.size() <= kDiskBytes - offset);
    bytes_.replace(offset, data.size(), data);
    return OkStatus();
  }

  void Discard(Extent extent) override {
    SNAPVM_CHECK(extent.offset <= kDiskBytes && extent.size <= kDiskBytes - extent.offset);
    bytes_.replace(extent.offset, extent.size, extent.size, '\0');
  }

 private:
  std::string bytes_ = std::string(kDiskBytes, '\0');
};

std::string Option(uint32_t number, std::string_view data) {
  return Cat("IHAVEOPT", BigEndian(number, 4), Counted(4, data));
}

std::string Handshake() { return BigEndian(1, 4) + Option(7, std::string(6, '\0')); }

std::string Request(uint16_t command, uint64_t offset, uint32_t length) {
  return Cat(BigEndian(kRequestMagic, 4), BigEndian(command, 4), "a cookie", BigEndian(offset, 8),
             BigEndian(length, 4));
}

// The replies that the protocol calls for, up to the first breach.
std::string RepliesTo(std::string_view requests) {
  std::string disk(kDiskBytes, '\0');
  std::string replies;
  while (requests.size() >= kRequestBytes && NumberAt(requests, 0, 4) == kRequestMagic) {
    const uint64_t command = NumberAt(requests, 6, 2);
    const uint64_t offset = NumberAt(requests, 16, 8);
    const uint64_t length = NumberAt(requests, 24, 4);
    const size_t size = kRequestBytes + (command == 1 ? length : 0);
    if ((command != 4 && (command > 1 || length > kMiB)) || size > requests.size()) break;
    const bool inside = offset <= kDiskBytes && offset + length <= kDiskBytes;
    replies += Cat("\x67\x44\x66\x98", BigEndian(inside ? 0 : EINVAL, 4), requests.substr(8, 8));
    if (inside && command == 0) replies += disk.substr(offset, length);
    if (inside && command == 1) disk.replace(offset, length, requests, kRequestBytes, length);
    if (inside && command == 4) disk.replace(offset, length, length, '\0');
    requests.remove_prefix(size);
  }
  return replies;
}

bool Run(std::string_view input) {
  SocketPair sockets = MakeSocketPair(SOCK_STREAM).value();
  const int client = sockets.theirs.get();
  vmm::NbdServer server(std::move(sockets.ours), kDiskBytes, Must);
  Must(server.Start());
  server.Attach(std::make_shared<SmallDisk>());
  Must(WriteAll(client, input, Patience()));
  shutdown(client, SHUT_WR);
  const std::string output = ReadToEnd(client, 16 * kMiB, Patience()).value();
  if (input.starts_with(Handshake())) {
    SNAPVM_CHECK(output.substr(kHandshakeBytes) == RepliesTo(input.substr(Handshake().size())));
  }
  return output.find("a cookie") != std::string::npos;
}

Inputs Seeds() {
  return {Cat(Handshake(), Request(1, 4094, 5), "hello", Request(4, 4095, 2),
              Request(4, 0, UINT32_MAX), Request(0, 4090, 16), Request(0, kDiskBytes - 1, 2),
              Request(1, UINT64_MAX, 1), "x", Request(2, 0, 0)),
          Cat(BigEndian(1, 4), Option(8, ""), Option(7, "name"), Request(0, 0, 512))};
}

const bool kRegistered = Register({"nbd", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::nbd_target
