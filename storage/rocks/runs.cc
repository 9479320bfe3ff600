#include "storage/rocks/runs.h"

#include <endian.h>

#include <cstring>

#include "absl/container/inlined_vector.h"
#include "base/text.h"
#include "proto/errors.h"
#include "storage/delta.h"
#include "storage/rocks/inventory.h"

namespace snapvm::storage {
namespace {

constexpr char kHeaderPrefix = 'h';
constexpr char kBodyPrefix = 'b';
constexpr size_t kRunKeyBytes = 1 + sizeof(uint64_t);

std::string RunKey(char prefix, uint64_t number) {
  const uint64_t big_endian = htobe64(number);
  return std::string(1, prefix).append(reinterpret_cast<const char*>(&big_endian), sizeof number);
}

uint64_t StoredBytesOf(const std::string& header_value, const RunHeader& header) {
  return 2 * kRunKeyBytes + header_value.size() + header.body_bytes;
}

Status DamagedRun(uint64_t number, std::string_view cause) {
  return Error(v1::STORE_DAMAGED, Cat("the store is damaged: run ", number, " ", cause));
}

Status ExplainRead(uint64_t number, const rocksdb::Status& status) {
  if (status.IsNotFound()) return DamagedRun(number, "is missing");
  if (status.IsPathNotFound()) return DamagedRun(number, Cat("is missing: ", status.ToString()));
  return FromRocks(status);
}

StatusOr<RunHeader> DecodeHeader(uint64_t number, std::string_view value) {
  std::optional<RunHeader> header = RunHeader::Decode(number, value);
  if (!header) return DamagedRun(number, "has a malformed header");
  return *std::move(header);
}

Status CheckLink(const RunHeader& header, Place place, size_t deltas_before) {
  if (!header.Has(place.slot)) return DamagedRun(place.run, Cat("lacks slot ", place.slot));
  if (deltas_before > kMaxChainLength) return DamagedRun(place.run, "is in too long a chain");
  return OkStatus();
}

// No object has such an id.
ObjectId NameOf(Place place) {
  const uint64_t words[] = {place.run, place.slot, 0, 0};
  return ObjectId::FromBytes({reinterpret_cast<const char*>(words), sizeof words});
}

}  // namespace

StatusOr<RunHeader> RocksRuns::ReadHeader(uint64_t number) const {
  rocksdb::PinnableSlice value;
  RETURN_IF_ERROR(ExplainRead(
      number, database_.db().Get({}, database_.runs(), RunKey(kHeaderPrefix, number), &value)));
  return DecodeHeader(number, value.ToStringView());
}

StatusOr<std::shared_ptr<const Run>> RocksRuns::Load(uint64_t number) {
  if (std::shared_ptr<const Run> cached = runs_.Find(number)) return cached;
  const uint64_t drops = drops_;
  ASSIGN_OR_RETURN(RunHeader header, ReadHeader(number));
  // The header has the body's checksum, and RocksDB's for a blob is slow. What it has not checked
  // must stay out of its cache.
  rocksdb::ReadOptions options;
  options.verify_checksums = options.fill_cache = header.body_bytes < kMinRunBlobBytes;
  std::string body;
  RETURN_IF_ERROR(ExplainRead(
      number, database_.db().Get(options, database_.runs(), RunKey(kBodyPrefix, number), &body)));
  std::optional<Run> decoded = Run::Decode(std::move(header), std::move(body));
  if (!decoded) return DamagedRun(number, "fails its checksum");
  auto run = std::make_shared<const Run>(*std::move(decoded));
  const MutexLock lock(insert_mutex_);
  if (drops == drops_) {
    runs_.Insert(number, run, run->size_bytes() + 32 * run->header().slots.size());
  }
  return run;
}

StatusOr<Version> RocksRuns::Read(Place place) {
  absl::InlinedVector<std::pair<std::shared_ptr<const Run>, Place>, kMaxChainLength + 1> chain;
  for (Place link = place; link; link = chain.back().first->header().slots[link.slot].base) {
    ASSIGN_OR_RETURN(std::shared_ptr<const Run> run, Load(link.run));
    RETURN_IF_ERROR(CheckLink(run->header(), link, chain.size()));
    chain.emplace_back(std::move(run), link);
  }
  const auto& [root_run, root] = chain.back();
  Version version{std::string(root_run->BytesOf(root.slot)), place, root};
  for (size_t i = chain.size() - 1; i-- > 0; ++version.chain_length) {
    const auto& [run, link] = chain[i];
    std::optional<std::string> next =
        ApplyDelta(std::move(version.content), run->BytesOf(link.slot));
    if (!next) return DamagedRun(link.run, "has a malformed delta");
    version.content = *std::move(next);
  }
  return version;
}

StatusOr<std::shared_ptr<const RunHeader>> RocksRuns::LocateRun(uint64_t number) {
  if (std::shared_ptr<const RunHeader> cached = located_.Find(number)) return cached;
  const uint64_t drops = drops_;
  ASSIGN_OR_RETURN(RunHeader read, ReadHeader(number));
  ASSIGN_OR_RETURN(const std::optional<Location> body,
                   FindLocation(database_, database_.runs(), RunKey(kBodyPrefix, number)));
  // A read says what is wrong, or finds that it has just been moved.
  if (!body || !FileHolds(database_, *body)) RETURN_IF_ERROR(Load(number).status());
  auto header = std::make_shared<const RunHeader>(std::move(read));
  const MutexLock lock(insert_mutex_);
  if (drops == drops_) {
    located_.Insert(number, header, header->slots.capacity() * sizeof(RunHeader::Slot));
  }
  return header;
}

Status RocksRuns::Locate(Place place, std::vector<StoredPart>& parts) {
  for (size_t deltas = 0; place; ++deltas) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const RunHeader> header, LocateRun(place.run));
    RETURN_IF_ERROR(CheckLink(*header, place, deltas));
    // With its part of the header, and of the two keys.
    const uint64_t overhead_bytes = 6 + 32 / header->slots.size();
    parts.push_back({NameOf(place), header->ShareOf(place.slot) + overhead_bytes});
    place = header->slots[place.slot].base;
  }
  return OkStatus();
}

Status RocksRuns::ScanHeaders(uint64_t first, uint64_t last, const Visitor& visit) const {
  // Or the iterator would read the first body that it met.
  const std::string low = RunKey(kHeaderPrefix, std::min(first, last));
  const std::string high = RunKey(kHeaderPrefix, std::max(first, last) + 1);
  const rocksdb::Slice lower_bound(low);
  const rocksdb::Slice upper_bound(high);
  rocksdb::ReadOptions options;
  options.iterate_lower_bound = &lower_bound;
  options.iterate_upper_bound = &upper_bound;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> cursor(
      database_.db().NewIterator(options, database_.runs()));
  const bool upwards = first <= last;
  for (upwards ? cursor->SeekToFirst() : cursor->SeekToLast(); cursor->Valid();
       upwards ? cursor->Next() : cursor->Prev()) {
    if (cursor->key().size() != kRunKeyBytes) {
      return Error(v1::STORE_DAMAGED, "the store is damaged: a run has a malformed key");
    }
    uint64_t big_endian = 0;
    std::memcpy(&big_endian, cursor->key().data() + 1, sizeof big_endian);
    const uint64_t number = be64toh(big_endian);
    ASSIGN_OR_RETURN(const RunHeader header, DecodeHeader(number, cursor->value().ToStringView()));
    ASSIGN_OR_RETURN(const bool go_on, visit(number, header));
    if (!go_on) break;
  }
  return FromRocks(cursor->status());
}

StatusOr<uint64_t> RocksRuns::Put(ObjectBatch& batch, uint64_t number,
                                  const EncodedRun& run) const {
  const std::string header = run.header.Encode(number);
  RETURN_IF_ERROR(
      FromRocks(batch.changes().Put(database_.runs(), RunKey(kHeaderPrefix, number), header)));
  RETURN_IF_ERROR(
      FromRocks(batch.changes().Put(database_.runs(), RunKey(kBodyPrefix, number), run.body)));
  const uint64_t bytes = StoredBytesOf(header, run.header);
  batch.Count(run.header.pages, 0, static_cast<int64_t>(bytes));
  return bytes;
}

Status RocksRuns::Delete(ObjectBatch& batch, uint64_t number, const RunHeader& header) const {
  for (const char prefix : {kHeaderPrefix, kBodyPrefix}) {
    RETURN_IF_ERROR(FromRocks(batch.changes().Delete(database_.runs(), RunKey(prefix, number))));
  }
  batch.Count(header.pages, 0, -static_cast<int64_t>(StoredBytesOf(header.Encode(number), header)));
  return OkStatus();
}

Status RocksRuns::Rewrite(const std::function<Status()>& write) {
  const MutexLock lock(rewrite_mutex_);
  Status status = write();
  DropCaches();
  ++rewrites_;
  return status;
}

bool RocksRuns::RewrittenSince(uint64_t rewrites) {
  const MutexLock lock(rewrite_mutex_);
  return rewrites_ != rewrites;
}

void RocksRuns::DropCaches() {
  const MutexLock lock(insert_mutex_);
  ++drops_;
  runs_.Clear();
  located_.Clear();
}

}  // namespace snapvm::storage
