#include "vmm/channel/frame.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace snapvm::vmm {
namespace {

static_assert(std::endian::native == std::endian::little);

// Comes before a byte that would be kFrameEnd or kEscape, which then has its top bit flipped.
constexpr char kEscape = '\xf9';
constexpr char kFlip = '\x80';

constexpr size_t kHeaderBytes = 9;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kMaxBodyBytes = kHeaderBytes + kMaxPayloadBytes + kChecksumBytes;

// XXH64 rather than XXH3, whose vector instructions are slow under emulation.
uint32_t Checksum(std::string_view header, std::string_view payload) {
  const uint64_t seed = XXH64(header.data(), header.size(), 0);
  return static_cast<uint32_t>(XXH64(payload.data(), payload.size(), seed));
}

uint32_t Load32(const char* bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

void AppendEscaped(std::string_view bytes, std::string& wire) {
  size_t end = bytes.find(kFrameEnd);
  size_t escape = bytes.find(kEscape);
  size_t done = 0;
  for (size_t next = 0; (next = std::min(end, escape)) != std::string_view::npos;) {
    wire.append(bytes.data() + done, next - done);
    wire.push_back(kEscape);
    wire.push_back(static_cast<char>(bytes[next] ^ kFlip));
    done = next + 1;
    (next == end ? end : escape) = bytes.find(bytes[next], done);
  }
  wire.append(bytes.substr(done));
}

}  // namespace

void EncodeFrame(const Frame& frame, std::string& wire) {
  char header[kHeaderBytes] = {static_cast<char>(frame.type)};
  std::memcpy(header + 1, &frame.stream, sizeof frame.stream);
  std::memcpy(header + 5, &frame.value, sizeof frame.value);
  const uint32_t checksum = Checksum({header, kHeaderBytes}, frame.payload);
  AppendEscaped({header, kHeaderBytes}, wire);
  AppendEscaped(frame.payload, wire);
  AppendEscaped({reinterpret_cast<const char*>(&checksum), kChecksumBytes}, wire);
  wire.push_back(kFrameEnd);
}

std::optional<StatusOr<Frame>> FrameDecoder::Next(std::string_view& input) {
  while (!input.empty()) {
    if (ended_) {
      body_.clear();
      escaped_ = too_long_ = ended_ = false;
    }
    const size_t end = input.find(kFrameEnd);
    Unescape(input.substr(0, end));
    ended_ = end != std::string_view::npos;
    input.remove_prefix(ended_ ? end + 1 : input.size());
    if (ended_ && (!body_.empty() || escaped_ || too_long_)) return Parse();
  }
  return std::nullopt;
}

void FrameDecoder::Unescape(std::string_view bytes) {
  while (!bytes.empty() && !too_long_) {
    if (escaped_) {
      body_.push_back(static_cast<char>(bytes.front() ^ kFlip));
      bytes.remove_prefix(1);
    }
    const std::string_view plain = bytes.substr(0, bytes.find(kEscape));
    too_long_ = body_.size() + plain.size() > kMaxBodyBytes;
    if (!too_long_) body_.append(plain);
    escaped_ = plain.size() < bytes.size();
    bytes.remove_prefix(plain.size() + (escaped_ ? 1 : 0));
  }
}

StatusOr<Frame> FrameDecoder::Parse() const {
  if (too_long_) return absl::DataLossError("a frame is too long");
  if (escaped_ || body_.size() < kHeaderBytes + kChecksumBytes) {
    return absl::DataLossError("a frame is cut short");
  }
  const std::string_view header(body_.data(), kHeaderBytes);
  const std::string_view payload(body_.data() + kHeaderBytes,
                                 body_.size() - kHeaderBytes - kChecksumBytes);
  if (Load32(payload.data() + payload.size()) != Checksum(header, payload)) {
    return absl::DataLossError("a frame fails its checksum");
  }
  return Frame{static_cast<FrameType>(header[0]), Load32(&header[1]), Load32(&header[5]), payload};
}

}  // namespace snapvm::vmm
