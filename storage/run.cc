#include "storage/run.h"

#include <xxhash.h>

#include "base/extent.h"
#include "base/status.h"
#include "storage/compression.h"
#include "storage/varint.h"

namespace snapvm::storage {
namespace {

bool ReadSlot(VarintReader& reader, uint64_t number, RunHeader::Slot& slot) {
  uint64_t distance = 0;
  if (!reader.ReadVarint32(&slot.size_bytes) || !reader.ReadVarint64(&distance)) return false;
  if (distance > 0) {
    slot.base.run = number - distance;
    if (!reader.ReadVarint32(&slot.base.slot)) return false;
  }
  return slot.size_bytes <= kPageBytes && distance < number && slot.base.slot < kMaxRunSlots;
}

}  // namespace

uint32_t IndexEntry::ChecksumOf(std::string_view page) {
  return static_cast<uint32_t>(XXH3_64bits(page.data(), page.size()));
}

std::string IndexEntry::Encode() const {
  std::string value(1, checksum ? kChecksummedPageInRun : page ? kPageInRun : kNodeInRun);
  if (checksum) value.append(reinterpret_cast<const char*>(&*checksum), sizeof *checksum);
  AppendVarint(value, place.run * kMaxRunSlots + place.slot);
  if (alone_bytes > 0) AppendVarint(value, alone_bytes);
  return value;
}

std::optional<IndexEntry> IndexEntry::Decode(std::string_view value) {
  const bool checksummed = value.starts_with(kChecksummedPageInRun);
  IndexEntry entry{.page = checksummed || value.starts_with(kPageInRun)};
  if (!entry.page && !value.starts_with(kNodeInRun)) return std::nullopt;
  VarintReader reader = ReadVarints(value.substr(1));
  if (checksummed && !reader.ReadLittleEndian32(&entry.checksum.emplace())) return std::nullopt;
  uint64_t place = 0;
  if (!reader.ReadVarint64(&place) || place < kMaxRunSlots ||
      (!reader.ExpectAtEnd() && !reader.ReadVarint64(&entry.alone_bytes))) {
    return std::nullopt;
  }
  entry.place = {place / kMaxRunSlots, static_cast<uint32_t>(place % kMaxRunSlots)};
  return entry;
}

std::string RunHeader::Encode(uint64_t number) const {
  std::string value(1, pages ? kPageInRun : kNodeInRun);
  value.append(reinterpret_cast<const char*>(&body_checksum), sizeof body_checksum);
  AppendVarint(value, body_bytes);
  for (const Slot& slot : slots) {
    SNAPVM_CHECK(slot.base.run < number);
    AppendVarint(value, slot.size_bytes);
    AppendVarint(value, slot.base ? number - slot.base.run : 0);
    if (slot.base) AppendVarint(value, slot.base.slot);
  }
  return value;
}

std::optional<RunHeader> RunHeader::Decode(uint64_t number, std::string_view value) {
  RunHeader header{.pages = value.starts_with(kPageInRun)};
  if (!header.pages && !value.starts_with(kNodeInRun)) return std::nullopt;
  VarintReader reader = ReadVarints(value.substr(1));
  if (!reader.ReadLittleEndian64(&header.body_checksum) ||
      !reader.ReadVarint64(&header.body_bytes)) {
    return std::nullopt;
  }
  while (!reader.ExpectAtEnd()) {
    if (header.slots.size() == kMaxRunSlots ||
        !ReadSlot(reader, number, header.slots.emplace_back())) {
      return std::nullopt;
    }
  }
  return header;
}

uint64_t RunHeader::ShareOf(uint32_t slot) const {
  if (!Has(slot)) return 0;
  uint64_t total_bytes = 0;
  for (const Slot& each : slots) total_bytes += each.size_bytes;
  return body_bytes * slots[slot].size_bytes / total_bytes;
}

std::optional<Run> Run::Decode(RunHeader header, std::string body) {
  if (XXH3_64bits(body.data(), body.size()) != header.body_checksum) return std::nullopt;
  Run run(header.pages);
  // A plain body is used as it is, past its first byte.
  const bool plain = body.starts_with(kPlain);
  uint32_t end = plain ? 1 : 0;
  for (const RunHeader::Slot& slot : header.slots) {
    run.offsets_.push_back(end);
    end += slot.size_bytes;
  }
  std::optional<std::string> content = plain ? std::move(body) : Decompress(body, end);
  if (!content || content->size() != end) return std::nullopt;
  run.header_ = std::move(header);
  run.content_ = *std::move(content);
  return run;
}

void Run::Append(std::string_view bytes, Place base) {
  SNAPVM_CHECK(offsets_.size() < kMaxRunSlots && bytes.size() <= kPageBytes);
  if (bytes.size() == kPageBytes) content_.reserve(16 * kPageBytes);
  header_.slots.push_back({static_cast<uint32_t>(bytes.size()), base});
  offsets_.push_back(content_.size());
  content_ += bytes;
}

std::string_view Run::BytesOf(uint32_t slot) const {
  return std::string_view(content_).substr(offsets_[slot], header_.slots[slot].size_bytes);
}

EncodedRun Run::Encode() const {
  // Nodes are made of hashes, which do not compress.
  EncodedRun run{header_, header_.pages ? Compress(content_) : StorePlain(content_)};
  run.header.body_bytes = run.body.size();
  run.header.body_checksum = XXH3_64bits(run.body.data(), run.body.size());
  return run;
}

}  // namespace snapvm::storage
