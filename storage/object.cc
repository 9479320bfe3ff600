#include "storage/object.h"

#include <sodium.h>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/compression.h"

namespace snapvm::storage {

ObjectId ObjectId::Of(std::string_view content) {
  // Until this has run, libsodium uses its slowest implementation.
  static const bool initialised = sodium_init() >= 0;
  SNAPVM_CHECK(initialised);
  ObjectId id;
  crypto_generichash_blake2b(reinterpret_cast<unsigned char*>(id.bytes_.data()), kBytes,
                             reinterpret_cast<const unsigned char*>(content.data()), content.size(),
                             nullptr, 0);
  return id;
}

ObjectId ObjectId::FromBytes(std::string_view bytes) {
  SNAPVM_CHECK(bytes.size() == kBytes);
  ObjectId id;
  bytes.copy(id.bytes_.data(), kBytes);
  return id;
}

ObjectId PageId(std::string_view page) {
  SNAPVM_CHECK(page.size() == kPageBytes);
  const bool zero = page[0] == 0 && std::memcmp(page.data(), page.data() + 1, kPageBytes - 1) == 0;
  return zero ? ObjectId() : ObjectId::Of(page);
}

std::string EncodeObject(std::string_view content) {
  // A node is made of hashes, which do not compress.
  return content.size() == kPageBytes ? Compress(content) : StorePlain(content);
}

StatusOr<std::string> DecodeObject(const ObjectId& id, std::string_view value) {
  if (value.empty()) return DamagedObject(id, "is empty");
  if (value[0] != kPlain && value[0] != kZstd) return DamagedObject(id, "has an unknown encoding");
  std::optional<std::string> content =
      Decompress(value, value[0] == kPlain ? value.size() - 1 : kPageBytes);
  if (!content) return DamagedObject(id, "does not decompress");
  RETURN_IF_ERROR(CheckObject(id, *content));
  return *std::move(content);
}

Status DamagedObject(const ObjectId& id, std::string_view cause) {
  return Error(v1::STORE_DAMAGED, Cat("the store is damaged: page ", Hex(id.bytes()), " ", cause));
}

Status CheckObject(const ObjectId& id, std::string_view content) {
  return ObjectId::Of(content) == id ? OkStatus() : DamagedObject(id, "does not match its hash");
}

Status CopyPage(std::string_view content, std::span<char> buffer) {
  if (content.size() != kPageBytes) {
    return Error(v1::STORE_DAMAGED, "the store is damaged: a volume has a node for a page");
  }
  content.copy(buffer.data(), kPageBytes);
  return OkStatus();
}

}  // namespace snapvm::storage
