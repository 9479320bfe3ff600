#include "storage/rocks/records.h"

#include <xxhash.h>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::storage {
namespace {

// Covers the key too, so that a record in the wrong place is noticed.
std::string Checksum(std::string_view key, std::string_view value) {
  XXH64_canonical_t digest;
  XXH64_canonicalFromHash(&digest, XXH3_64bits_withSeed(value.data(), value.size(),
                                                        XXH3_64bits(key.data(), key.size())));
  return {reinterpret_cast<const char*>(digest.digest), sizeof digest.digest};
}

StatusOr<std::string_view> DecodeRecord(std::string_view key, std::string_view sealed) {
  constexpr size_t kSize = sizeof(XXH64_canonical_t);
  if (sealed.size() < kSize || sealed.substr(0, kSize) != Checksum(key, sealed.substr(kSize))) {
    return Error(v1::STORE_DAMAGED,
                 Cat("the store is damaged: record ", Quoted(key), " fails its checksum"));
  }
  return sealed.substr(kSize);
}

}  // namespace

std::string EncodeRecord(std::string_view key, std::string_view value) {
  return Checksum(key, value).append(value);
}

RocksRecords::RocksRecords(rocksdb::DB& db, Guard guard) : db_(db), guard_(std::move(guard)) {
  options_.snapshot = db.GetSnapshot();
}

RocksRecords::~RocksRecords() {
  if (options_.snapshot != nullptr) db_.ReleaseSnapshot(options_.snapshot);
}

StatusOr<std::optional<std::string>> RocksRecords::Read(std::string_view key) const {
  std::string sealed;
  const rocksdb::Status status = db_.Get(options_, key, &sealed);
  if (status.IsNotFound()) return std::nullopt;
  RETURN_IF_ERROR(FromRocks(status));
  ASSIGN_OR_RETURN(const std::string_view value, DecodeRecord(key, sealed));
  return std::string(value);
}

Status RocksRecords::Scan(std::string_view prefix, std::string_view after,
                          const Visitor& visit) const {
  return ScanEncoded(prefix, Cat(prefix, after) + '\0',
                     [&](std::string_view key, std::string_view sealed) -> StatusOr<bool> {
                       ASSIGN_OR_RETURN(const std::string_view value, DecodeRecord(key, sealed));
                       return visit(key.substr(prefix.size()), value);
                     });
}

Status RocksRecords::ScanKeys(std::string_view prefix,
                              const std::function<Status(std::string_view rest)>& visit) const {
  return ScanEncoded(prefix, std::string(prefix) + '\0',
                     [&](std::string_view key, std::string_view) -> StatusOr<bool> {
                       RETURN_IF_ERROR(visit(key.substr(prefix.size())));
                       return true;
                     });
}

Status RocksRecords::ScanEncoded(std::string_view prefix, const std::string& first,
                                 const Visitor& visit) const {
  const std::unique_ptr<rocksdb::Iterator> cursor(db_.NewIterator(options_));
  for (cursor->Seek(first); cursor->Valid(); cursor->Next()) {
    const std::string_view key = cursor->key().ToStringView();
    if (!key.starts_with(prefix)) break;
    ASSIGN_OR_RETURN(const bool go_on, visit(key, cursor->value().ToStringView()));
    if (!go_on) break;
  }
  return FromRocks(cursor->status());
}

}  // namespace snapvm::storage
