#include "server/sharing/ledger.h"

#include <vector>

#include "base/parallel.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

using snapshot::Key;

constexpr snapshot::Table<records::LedgerPosition> kPositions{"bucket-position/"};  // bucket id

constexpr uint64_t kMaxLedgerEntryBytes = 16 * kMiB;
constexpr size_t kMaxEntriesAtOnce = 16;
constexpr size_t kErasuresPerCommit = 10'000;
constexpr std::chrono::minutes kMaxLedgerWait(10);

std::string LedgerPath(uint64_t number) { return "ledger/" + snapshot::KeyPart(number); }

void PutPlaces(snapshot::Transaction& transaction, const std::string& bucket_id,
               const records::Pack& pack) {
  constexpr size_t kIdBytes = storage::ObjectId::kBytes;
  records::Place place;
  place.set_pack(pack.name());
  for (const records::Pack::Block& block : pack.blocks()) {
    place.set_offset(place.offset() + place.size_bytes());
    place.set_size_bytes(block.size_bytes());
    for (std::string_view ids = block.ids(); ids.size() >= kIdBytes; ids.remove_prefix(kIdBytes)) {
      transaction.Put(kPlaces, Key(bucket_id, ids.substr(0, kIdBytes)), place);
    }
  }
}

template <typename Record>
Status EraseTable(snapshot::Catalog& catalog, snapshot::Table<Record> table,
                  const std::string& bucket_id) {
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(
      catalog.reader().ScanKeys(Cat(table.prefix, Key(bucket_id, "")), [&](std::string_view rest) {
        transaction.Erase(table, Key(bucket_id, rest));
        if (transaction.batch().size() < kErasuresPerCommit) return OkStatus();
        return catalog.Commit(std::exchange(transaction, {}));
      }));
  return transaction.batch().empty() ? OkStatus() : catalog.Commit(transaction);
}

}  // namespace

std::shared_ptr<storage::Bucket> Ledger::bucket() const {
  const MutexLock lock(mutex_);
  return bucket_;
}

void Ledger::SetBucket(std::shared_ptr<storage::Bucket> bucket) {
  const MutexLock lock(mutex_);
  bucket_ = std::move(bucket);
}

Status Ledger::CatchUp(storage::Transfer& transfer) {
  ASSIGN_OR_RETURN(const Lease lock, Lock(transfer));
  ASSIGN_OR_RETURN(records::LedgerPosition position, Position());
  if (position.entries() > 0) {
    // A bucket that has been emptied, or put back to an earlier day, would look up to date.
    const std::string path = LedgerPath(position.entries());
    const uint64_t size = position.tail().size();
    ASSIGN_OR_RETURN(const std::string tail,
                     bucket()->ReadPart(path, {position.size_bytes() - size, size}, transfer));
    if (tail != position.tail()) return storage::BucketDamaged(path, "is no longer what it was");
  }
  return ReadOn(position, transfer);
}

Status Ledger::Append(const std::function<StatusOr<records::LedgerEntry>()>& prepare,
                      storage::Transfer& transfer) {
  ASSIGN_OR_RETURN(const Lease lock, Lock(transfer));
  ASSIGN_OR_RETURN(records::LedgerPosition position, Position());
  for (const Deadline deadline = After(kMaxLedgerWait); Clock::now() < deadline;) {
    ASSIGN_OR_RETURN(records::LedgerEntry entry, prepare());
    if (entry.ByteSizeLong() == 0) return OkStatus();
    entry.set_format(storage::kBucketFormat);
    entry.set_previous(position.hash());
    entry.set_nonce(RandomBytes(16));
    if (entry.ByteSizeLong() > kMaxLedgerEntryBytes / 2) {
      return Error(v1::LIMIT_EXCEEDED, "one push has too many snapshots for the bucket's ledger");
    }
    const std::string path = LedgerPath(position.entries() + 1);
    const std::string ours = sealer_.Seal(path, entry.SerializeAsString());
    ASSIGN_OR_RETURN(const bool made, bucket()->Create(path, ours, transfer));
    if (made) return Apply(position, ours);
    ASSIGN_OR_RETURN(const auto there, bucket()->Read(path, kMaxLedgerEntryBytes, transfer));
    if (!there) return storage::BucketDamaged(path, "can be neither made nor read");
    RETURN_IF_ERROR(Apply(position, *there));
    if (*there == ours) return OkStatus();
    RETURN_IF_ERROR(ReadOn(position, transfer));
  }
  return Error(v1::SESSION_BUSY, "other hosts keep writing to the bucket first; try again");
}

Status Ledger::Forget() {
  const std::optional<Lease> lock = locks_.LockExclusive({LockKind::kLedger}, kNoDeadline);
  // With this gone, whatever a crash leaves of the rest is written over in order.
  snapshot::Transaction transaction;
  transaction.Erase(kPositions, bucket_id());
  RETURN_IF_ERROR(catalog_.Commit(transaction));
  RETURN_IF_ERROR(EraseTable(catalog_, kSharedImages, bucket_id()));
  RETURN_IF_ERROR(EraseTable(catalog_, kSharedSessions, bucket_id()));
  RETURN_IF_ERROR(EraseTable(catalog_, kSharedSnapshots, bucket_id()));
  RETURN_IF_ERROR(EraseTable(catalog_, kSharedNames, bucket_id()));
  RETURN_IF_ERROR(EraseTable(catalog_, kSegments, bucket_id()));
  return EraseTable(catalog_, kPlaces, bucket_id());
}

StatusOr<Lease> Ledger::Lock(storage::Transfer& transfer) {
  for (const Deadline deadline = After(kMaxLedgerWait); Clock::now() < deadline;) {
    std::optional<Lease> lock =
        locks_.LockExclusive({LockKind::kLedger}, After(std::chrono::milliseconds(100)));
    if (lock) return *std::move(lock);
    RETURN_IF_ERROR(transfer.Tick());
  }
  return Error(v1::SESSION_BUSY, "another call is still reading the bucket's ledger; try again");
}

StatusOr<records::LedgerPosition> Ledger::Position() const {
  ASSIGN_OR_RETURN(const auto position, catalog_.Find(kPositions, bucket_id()));
  return position.value_or(records::LedgerPosition());
}

// It looks past the first entry that is missing, lest a hole be taken for the end.
Status Ledger::ReadOn(records::LedgerPosition& position, storage::Transfer& transfer) {
  uint64_t furthest = 0;
  for (size_t count = 2;; count = kMaxEntriesAtOnce) {
    const uint64_t first = position.entries() + 1;
    std::vector<StatusOr<std::optional<std::string>>> reads(count);
    ParallelFor(count, count, [&](size_t i) {
      reads[i] = bucket()->Read(LedgerPath(first + i), kMaxLedgerEntryBytes, transfer);
    });
    for (const auto& read : reads) RETURN_IF_ERROR(read.status());
    // An entry after it was there before this one was asked for.
    if (!*reads[0] && furthest > first)
      return storage::BucketDamaged(LedgerPath(first), "is missing");
    for (size_t i = 0; i < count; ++i) {
      if (!*reads[i]) continue;
      furthest = std::max(furthest, first + i);
      if (first + i == position.entries() + 1) RETURN_IF_ERROR(Apply(position, **reads[i]));
    }
    if (furthest <= position.entries() && position.entries() + 2 < first + count) return OkStatus();
  }
}

Status Ledger::Apply(records::LedgerPosition& position, const std::string& sealed) {
  const std::string path = LedgerPath(position.entries() + 1);
  ASSIGN_OR_RETURN(const std::string content, sealer_.Open(path, sealed, kMaxLedgerEntryBytes));
  records::LedgerEntry entry;
  if (!entry.ParseFromString(content) || entry.previous() != position.hash()) {
    return storage::BucketDamaged(path, "does not follow the entry before it");
  }
  RETURN_IF_ERROR(storage::CheckBucketFormat(entry.format()));
  const std::string& id = bucket_id();
  snapshot::Transaction transaction;
  PutPlaces(transaction, id, entry.pack());
  for (records::Segment& segment : *entry.mutable_segments()) {
    segment.set_ledger_entry(position.entries() + 1);
    transaction.Put(kSegments, Key(id, Key(segment.session_id(), segment.first())), segment);
  }
  for (const records::SharedSession& session : entry.sessions()) {
    transaction.Put(kSharedSessions, Key(id, session.item().id()), session);
  }
  for (const records::SharedSnapshot& snapshot : entry.snapshots()) {
    transaction.Put(kSharedSnapshots, Key(id, snapshot.id()), snapshot);
    for (const std::string& name : snapshot.names()) {
      transaction.Put(kSharedNames, Key(id, name), snapshot::LinkTo(snapshot.id()));
    }
  }
  for (const records::SharedImage& image : entry.images()) {
    transaction.Put(kSharedImages, Key(id, image.item().name()), image);
  }
  position.set_entries(position.entries() + 1);
  position.set_hash(std::string(storage::ObjectId::Of(sealed).bytes()));
  position.set_size_bytes(sealed.size());
  position.set_tail(sealed.substr(sealed.size() - storage::Sealer::kTailBytes));
  transaction.Put(kPositions, id, position);
  return catalog_.Commit(transaction);
}

}  // namespace snapvm::server
