// Objects: the pages and tree nodes that a store keeps by content.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "base/extent.h"
#include "base/status.h"

namespace snapvm::storage {

// The BLAKE2b-256 hash of an object. The hash is cryptographic because a guest chooses its pages,
// and a collision would let it choose another session's. The default id stands for zeros, which are
// never stored.
class ObjectId {
 public:
  static constexpr size_t kBytes = 32;

  ObjectId() = default;

  static ObjectId Of(std::string_view content);

  // `bytes` is kBytes long.
  static ObjectId FromBytes(std::string_view bytes);

  bool zero() const { return *this == ObjectId(); }
  std::string_view bytes() const { return {bytes_.data(), kBytes}; }
  bool operator==(const ObjectId&) const = default;

  struct Hash {
    size_t operator()(const ObjectId& id) const {
      size_t hash = 0;
      std::memcpy(&hash, id.bytes_.data(), sizeof hash);
      return hash;
    }
  };

 private:
  std::array<char, kBytes> bytes_{};
};

// A page is exactly kPageBytes long. A node is shorter, so neither can pass for the other.
struct Object {
  ObjectId id;
  std::string_view content;
  // The stored object whose place it takes, if any. It may then be kept as a delta.
  ObjectId previous = {};
};

// The id of a page: the zero id if it is all zeros.
ObjectId PageId(std::string_view page);

// An object stored by itself: a byte that names its encoding, then the encoded content.
std::string EncodeObject(std::string_view content);

// The content in a stored value. STORE_DAMAGED unless it has the hash `id`.
StatusOr<std::string> DecodeObject(const ObjectId& id, std::string_view value);

// STORE_DAMAGED, with a cause such as "is missing".
Status DamagedObject(const ObjectId& id, std::string_view cause);

// STORE_DAMAGED unless the content has the hash `id`.
Status CheckObject(const ObjectId& id, std::string_view content);

// To the start of `buffer`. STORE_DAMAGED if the content is a node's.
Status CopyPage(std::string_view content, std::span<char> buffer);

}  // namespace snapvm::storage
