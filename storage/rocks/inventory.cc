#include "storage/rocks/inventory.h"

#include <rocksdb/utilities/debug.h>
#include <sys/stat.h>

#include <vector>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/varint.h"

namespace snapvm::storage {
namespace {

constexpr size_t kVersionsPerList = 4096;
constexpr int kMaxListRetries = 3;

// From RocksDB's stored format: db/dbformat.h and db/blob/blob_index.h.
constexpr int kTypeValue = 0x1;
constexpr int kTypeBlobIndex = 0x11;
constexpr uint32_t kBlobInFile = 1;

Status MalformedEntry(std::string_view key) {
  return Error(v1::STORE_DAMAGED,
               Cat("the store is damaged: the index entry ", Hex(key), " is malformed"));
}

// `version` is the newest of its key. Nothing if that is a deletion.
StatusOr<std::optional<Location>> PlaceOf(const rocksdb::KeyVersion& version) {
  if (version.type == kTypeValue) {
    return Location{version.user_key, version.value, version.value.size()};
  }
  if (version.type != kTypeBlobIndex) return std::nullopt;
  Location location{version.user_key};
  VarintReader index = ReadVarints(version.value);
  if (uint32_t kind = 0;
      index.ReadVarint32(&kind) && kind == kBlobInFile && index.ReadVarint64(&location.blob_file) &&
      index.ReadVarint64(&location.offset) && index.ReadVarint64(&location.value_bytes)) {
    return location;
  }
  return MalformedEntry(version.user_key);
}

// A list that ends at a block which could not be read does not say so, and an iterator does.
StatusOr<bool> HasKeysBetween(const Database& database, rocksdb::ColumnFamilyHandle* family,
                              const std::string& begin, const std::string& end) {
  rocksdb::ReadOptions options;
  const rocksdb::Slice bound(end);
  if (!end.empty()) options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> rest(database.db().NewIterator(options, family));
  rest->Seek(begin);
  RETURN_IF_ERROR(FromRocks(rest->status()));
  return rest->Valid();
}

std::string KeyWithPrefix(uint32_t prefix) {
  if (prefix == 0 || prefix == IdRange::kAll) return "";
  return {static_cast<char>(prefix >> 8), static_cast<char>(prefix)};
}

}  // namespace

uint32_t Location::prefix() const {
  return key.size() < 2 ? 0 : static_cast<uint8_t>(key[0]) << 8 | static_cast<uint8_t>(key[1]);
}

StatusOr<ObjectId> IdOf(const Location& location) {
  if (location.key.size() != ObjectId::kBytes) return MalformedEntry(location.key);
  return ObjectId::FromBytes(location.key);
}

StatusOr<std::optional<Location>> FindLocation(const Database& database,
                                               rocksdb::ColumnFamilyHandle* family,
                                               std::string_view key) {
  std::vector<rocksdb::KeyVersion> versions;
  RETURN_IF_ERROR(
      FromRocks(rocksdb::GetAllKeyVersions(&database.db(), family, key, key, 1, &versions)));
  if (versions.empty()) return std::nullopt;
  return PlaceOf(versions[0]);
}

Status ListLocations(const Database& database, rocksdb::ColumnFamilyHandle* family, IdRange range,
                     const std::function<Status(std::span<const Location>)>& visit) {
  auto [begin, end] = KeyBounds(range);
  std::vector<rocksdb::KeyVersion> versions;
  for (int retries = 0; retries < kMaxListRetries;) {
    RETURN_IF_ERROR(FromRocks(rocksdb::GetAllKeyVersions(&database.db(), family, begin, end,
                                                         kVersionsPerList, &versions)));
    std::vector<Location> locations;
    for (size_t i = 0; i < versions.size(); ++i) {
      if (i > 0 && versions[i].user_key == versions[i - 1].user_key) continue;
      ASSIGN_OR_RETURN(std::optional<Location> location, PlaceOf(versions[i]));
      if (location) locations.push_back(*std::move(location));
    }
    if (!locations.empty()) RETURN_IF_ERROR(visit(locations));
    if (!versions.empty()) begin = versions.back().user_key + '\0';
    if (versions.size() == kVersionsPerList) continue;
    ASSIGN_OR_RETURN(const bool more, HasKeysBetween(database, family, begin, end));
    if (!more) return OkStatus();
    retries = versions.empty() ? retries + 1 : 0;
  }
  return absl::InternalError("the store failed: its index cannot be read to the end");
}

std::pair<std::string, std::string> KeyBounds(IdRange range) {
  return {KeyWithPrefix(range.begin), KeyWithPrefix(range.end)};
}

bool FileHolds(const Database& database, const Location& location) {
  if (location.blob_file == 0) return true;
  const std::string path =
      Cat(database.directory(), "/", absl::Dec(location.blob_file, absl::kZeroPad6), ".blob");
  struct stat file {};
  return stat(path.c_str(), &file) == 0 &&
         location.offset + location.value_bytes <= static_cast<uint64_t>(file.st_size);
}

}  // namespace snapvm::storage
