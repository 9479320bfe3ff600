#include "storage/rocks/objects.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/rocks/inventory.h"

namespace snapvm::storage {

StatusOr<std::string> RocksObjects::Get(const ObjectId& id) const {
  ASSIGN_OR_RETURN(std::optional<std::string> content, ReadOwn(id));
  if (!content && source_ != nullptr) {
    ASSIGN_OR_RETURN(std::optional<std::string> fetched, source_->Fetch(id));
    if (fetched) return *std::move(fetched);
    ASSIGN_OR_RETURN(content, ReadOwn(id));  // It may have arrived meanwhile.
  }
  if (!content) return DamagedObject(id, "is missing");
  if (content->size() == kPageBytes) ++pages_read_;
  return *std::move(content);
}

Status RocksObjects::GetPages(std::span<const ObjectId> ids, std::span<char> pages,
                              Check check) const {
  const std::vector<std::optional<std::string>> values = FindValues(ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::span<char> page = pages.subspan(i * kPageBytes, kPageBytes);
    const std::string value = values[i].value_or("");
    if (check == Check::kChecksum && CopyByChecksum(value, page)) {
      ++pages_read_;
    } else if (const StatusOr<std::string> content = Decode(ids[i], value); content.ok()) {
      ++pages_read_;
      RETURN_IF_ERROR(CopyPage(*content, page));
    } else {
      // This fetches it, or says what is wrong.
      ASSIGN_OR_RETURN(const std::string fetched, Get(ids[i]));
      RETURN_IF_ERROR(CopyPage(fetched, page));
    }
  }
  return OkStatus();
}

bool RocksObjects::CopyByChecksum(std::string_view value, std::span<char> page) const {
  const std::optional<IndexEntry> entry = IndexEntry::Decode(value);
  if (!entry || !entry->checksum) return false;
  const auto [number, slot] = entry->place;
  const std::shared_ptr<const Run> run = runs_.Load(number).value_or(nullptr);
  if (run == nullptr || !run->header().Has(slot)) return false;
  const std::string_view bytes = run->BytesOf(slot);
  if (IndexEntry::ChecksumOf(bytes) != entry->checksum) return false;
  // Long reads go upwards, and the next run can have this one's memory while that is still warm.
  if (slot + 1 == run->header().slots.size()) runs_.Evict(number);
  return CopyPage(bytes, page).ok();
}

StatusOr<std::vector<StoredPart>> RocksObjects::Locate(const ObjectId& id) const {
  for (bool has_read = false;; has_read = true) {
    ASSIGN_OR_RETURN(const std::optional<Location> location,
                     FindLocation(database_, database_.objects(), id.bytes()));
    std::vector<StoredPart> parts;
    if (location) {
      parts.push_back({id, location->bytes()});
      const std::optional<IndexEntry> entry = IndexEntry::Decode(location->value);
      if (entry ? runs_.Locate(entry->place, parts).ok() : FileHolds(database_, *location)) {
        return parts;
      }
    } else if (const ObjectSource* active = source()) {
      ASSIGN_OR_RETURN(const bool on_its_way, active->Has(id));
      if (on_its_way) return parts;
    }
    if (has_read) return parts;
    // A read says what is wrong, or finds that it has just been moved.
    RETURN_IF_ERROR(Get(id).status());
  }
}

StatusOr<uint64_t> RocksObjects::SizeAlone(const ObjectId& id) const {
  ASSIGN_OR_RETURN(const std::optional<Location> location,
                   FindLocation(database_, database_.objects(), id.bytes()));
  if (location) {
    const std::optional<IndexEntry> entry = IndexEntry::Decode(location->value);
    if (!entry) return location->bytes();
    if (entry->alone_bytes > 0) return ObjectId::kBytes + entry->alone_bytes;
  } else if (const ObjectSource* active = source()) {
    ASSIGN_OR_RETURN(const bool on_its_way, active->Has(id));
    if (on_its_way) return 0;
  }
  ASSIGN_OR_RETURN(const std::string content, Get(id));
  return ObjectId::kBytes + EncodeObject(content).size();
}

bool RocksObjects::Has(const ObjectId& id) const {
  const StatusOr<std::optional<std::string>> content = ReadOwn(id);
  return content.ok() && content->has_value();
}

std::vector<std::optional<std::string>> RocksObjects::FindReadable(
    std::span<const Object* const> objects) const {
  std::vector<ObjectId> ids;
  for (const Object* object : objects) ids.push_back(object->id);
  std::vector<std::optional<std::string>> values = FindValues(ids);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::optional<IndexEntry> entry = IndexEntry::Decode(values[i].value_or(""));
    if (!entry) continue;
    const StatusOr<Version> version = runs_.Read(entry->place);
    if (!version.ok() || version->content != objects[i]->content) values[i].reset();
  }
  return values;
}

std::optional<Version> RocksObjects::FindVersion(const ObjectId& id) const {
  const std::optional<IndexEntry> entry = IndexEntry::Decode(FindValues({&id, 1})[0].value_or(""));
  if (!entry) return std::nullopt;
  // A delta is made against whatever the slot holds, so that need not be hashed.
  StatusOr<Version> version = runs_.Read(entry->place);
  if (!version.ok()) return std::nullopt;
  return *std::move(version);
}

std::vector<std::optional<std::string>> RocksObjects::FindValues(
    std::span<const ObjectId> ids) const {
  std::vector<rocksdb::Slice> keys;
  for (const ObjectId& id : ids) keys.emplace_back(id.bytes());
  std::vector<rocksdb::PinnableSlice> found(ids.size());
  std::vector<rocksdb::Status> statuses(ids.size());
  if (ids.size() == 1) {
    statuses[0] = database_.db().Get({}, database_.objects(), keys[0], found.data());
  } else if (!ids.empty()) {
    database_.db().MultiGet({}, database_.objects(), keys.size(), keys.data(), found.data(),
                            statuses.data());
  }
  std::vector<std::optional<std::string>> values(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (statuses[i].ok()) values[i] = found[i].ToString();
  }
  return values;
}

StatusOr<std::optional<std::string>> RocksObjects::ReadOwn(const ObjectId& id) const {
  while (true) {
    const uint64_t rewrites = runs_.rewrites();
    rocksdb::PinnableSlice value;
    const rocksdb::Status status = database_.db().Get({}, database_.objects(), id.bytes(), &value);
    if (status.IsNotFound()) return std::nullopt;
    if (status.IsPathNotFound()) return DamagedObject(id, Cat("is missing: ", status.ToString()));
    RETURN_IF_ERROR(FromRocks(status));
    StatusOr<std::string> content = Decode(id, value.ToStringView());
    if (content.ok()) return *std::move(content);
    if (!runs_.RewrittenSince(rewrites)) return content.status();
  }
}

StatusOr<std::string> RocksObjects::Decode(const ObjectId& id, std::string_view value) const {
  const std::optional<IndexEntry> entry = IndexEntry::Decode(value);
  if (!entry) return DecodeObject(id, value);
  ASSIGN_OR_RETURN(Version version, runs_.Read(entry->place));
  RETURN_IF_ERROR(CheckObject(id, version.content));
  return std::move(version.content);
}

}  // namespace snapvm::storage
