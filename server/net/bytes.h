// Bytes in network order: reading a guest's, writing ours, and keeping those that must wait.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace snapvm::server::net {

// Past the end of its input it gives zeros and empty strings, and is no longer ok.
class Reader {
 public:
  explicit Reader(std::string_view input) : rest_(input) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(size_t count) {
    if (count > rest_.size()) {
      ok_ = false;
      rest_ = {};
      return {};
    }
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  // Of 1 to 4 bytes.
  uint32_t Number(size_t width) {
    uint32_t number = 0;
    for (const char byte : Bytes(width)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  // Bytes that follow their count.
  std::string_view Counted(size_t width) { return Bytes(Number(width)); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

inline void PutNumber(std::string& out, size_t width, uint32_t number) {
  while (width-- > 0) out.push_back(static_cast<char>(number >> (8 * width)));
}

class ByteQueue {
 public:
  // Valid until the next change.
  std::string_view view() const { return std::string_view(bytes_).substr(taken_); }
  size_t size() const { return bytes_.size() - taken_; }
  bool empty() const { return size() == 0; }

  void Append(std::string_view more) { bytes_.append(more); }

  void Drop(size_t count) {
    taken_ += count;
    if (taken_ < size()) return;  // So no more is ever moved than was dropped.
    bytes_.erase(0, taken_);
    taken_ = 0;
  }

 private:
  std::string bytes_;
  size_t taken_ = 0;
};

}  // namespace snapvm::server::net
