#include "storage/rocks/inventory.h"

#include <google/protobuf/io/coded_stream.h>
#include <rocksdb/utilities/debug.h>

#include <vector>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::storage {
namespace {

constexpr size_t kVersionsPerList = 8192;
constexpr int kMaxListRetries = 3;

// From RocksDB's stored format: db/dbformat.h and db/blob/blob_index.h.
constexpr int kTypeValue = 0x1;
constexpr int kTypeBlobIndex = 0x11;
constexpr uint32_t kBlobInFile = 1;

// `version` is the newest of its key. Nothing if that is a deletion.
StatusOr<std::optional<Location>> PlaceOf(const rocksdb::KeyVersion& version) {
  if (version.type != kTypeValue && version.type != kTypeBlobIndex) return std::nullopt;
  if (version.user_key.size() == ObjectId::kBytes) {
    Location location{ObjectId::FromBytes(version.user_key), version.value.size()};
    if (version.type == kTypeValue) return location;
    google::protobuf::io::CodedInputStream index(
        reinterpret_cast<const uint8_t*>(version.value.data()),
        static_cast<int>(version.value.size()));
    if (uint32_t kind = 0; index.ReadVarint32(&kind) && kind == kBlobInFile &&
                           index.ReadVarint64(&location.blob_file) &&
                           index.ReadVarint64(&location.offset) &&
                           index.ReadVarint64(&location.value_bytes)) {
      return location;
    }
  }
  return Error(v1::STORE_DAMAGED, Cat("the store is damaged: the index entry ",
                                      Hex(version.user_key), " is malformed"));
}

// A list that ends at a block which could not be read does not say so, and an iterator does.
StatusOr<bool> HasKeysBetween(const Database& database, const std::string& begin,
                              const std::string& end) {
  rocksdb::ReadOptions options;
  const rocksdb::Slice bound(end);
  if (!end.empty()) options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> rest(
      database.db().NewIterator(options, database.objects()));
  rest->Seek(begin);
  RETURN_IF_ERROR(FromRocks(rest->status()));
  return rest->Valid();
}

std::string KeyWithPrefix(uint32_t prefix) {
  if (prefix == 0 || prefix == IdRange::kAll) return "";
  return {static_cast<char>(prefix >> 8), static_cast<char>(prefix)};
}

}  // namespace

StatusOr<std::optional<Location>> FindLocation(const Database& database, const ObjectId& id) {
  std::vector<rocksdb::KeyVersion> versions;
  RETURN_IF_ERROR(FromRocks(rocksdb::GetAllKeyVersions(&database.db(), database.objects(),
                                                       id.bytes(), id.bytes(), 1, &versions)));
  if (versions.empty()) return std::nullopt;
  return PlaceOf(versions[0]);
}

Status ListLocations(const Database& database, IdRange range,
                     const std::function<Status(std::span<const Location>)>& visit) {
  auto [begin, end] = KeyBounds(range);
  std::vector<rocksdb::KeyVersion> versions;
  for (int retries = 0; retries < kMaxListRetries;) {
    RETURN_IF_ERROR(FromRocks(rocksdb::GetAllKeyVersions(&database.db(), database.objects(), begin,
                                                         end, kVersionsPerList, &versions)));
    std::vector<Location> locations;
    for (size_t i = 0; i < versions.size(); ++i) {
      if (i > 0 && versions[i].user_key == versions[i - 1].user_key) continue;
      ASSIGN_OR_RETURN(const std::optional<Location> location, PlaceOf(versions[i]));
      if (location) locations.push_back(*location);
    }
    if (!locations.empty()) RETURN_IF_ERROR(visit(locations));
    if (!versions.empty()) begin = versions.back().user_key + '\0';
    if (versions.size() == kVersionsPerList) continue;
    ASSIGN_OR_RETURN(const bool more, HasKeysBetween(database, begin, end));
    if (!more) return OkStatus();
    retries = versions.empty() ? retries + 1 : 0;
  }
  return absl::InternalError("the store failed: its index cannot be read to the end");
}

std::pair<std::string, std::string> KeyBounds(IdRange range) {
  return {KeyWithPrefix(range.begin), KeyWithPrefix(range.end)};
}

std::string BlobFilePath(const Database& database, uint64_t blob_file) {
  return Cat(database.directory(), "/", absl::Dec(blob_file, absl::kZeroPad6), ".blob");
}

}  // namespace snapvm::storage
