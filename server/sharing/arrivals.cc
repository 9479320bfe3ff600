#include "server/sharing/arrivals.h"

#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/maintenance_lock.h"
#include "server/records/roots.h"
#include "server/records/tables.h"
#include "server/sharing/blocks.h"
#include "snapshot/tracer.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxQueuedBlocks = 256;
constexpr size_t kMaxQueuedArrivals = 256;
constexpr uint64_t kFetchingMemoryBytes = 16 * kMiB;

// One walk over some arrivals. The store fetches the nodes that it meets; pages are queued.
class Fetching {
 public:
  // `may_finish`: whether arrivals that are found whole are erased.
  Fetching(Database& db, const RemoteHandle& handle, bool may_finish)
      : db_(db),
        store_(db.store()),
        handle_(handle),
        may_finish_(may_finish),
        queue_(store_, handle.ledger(), *handle.transfer),
        tracer_(store_, snapshot::Tracer::Pages::kTrust, kFetchingMemoryBytes,
                [this](const storage::ObjectId& id) { return Want(id); }) {}

  Status Run(const std::vector<std::string>& keys) {
    for (const std::string& key : keys) {
      ASSIGN_OR_RETURN(const auto arrival, db_.catalog().Find(kArrivals, key));
      if (!arrival) continue;
      RETURN_IF_ERROR(Tolerate(tracer_.Trace(RootsOfArrival(*arrival))));
      walked_.push_back(key);
      if (walked_.size() == kMaxQueuedArrivals || key == keys[0]) RETURN_IF_ERROR(FinishWalked());
    }
    RETURN_IF_ERROR(FinishWalked());
    return damage_;
  }

 private:
  // A node is wanted too if it was read, and the store had no room for it.
  Status Want(const storage::ObjectId& id) {
    RETURN_IF_ERROR(handle_.transfer->Tick());
    if (store_.upkeep().Contains(id)) return OkStatus();
    ASSIGN_OR_RETURN(const auto place, handle_.ledger().Find(kPlaces, id.bytes()));
    if (!place) return storage::BucketDamaged("its ledger", Cat("lacks page ", Hex(id.bytes())));
    queue_.Add(*place, id);
    return queue_.size() < kMaxQueuedBlocks ? OkStatus() : Drain();
  }

  Status Drain() {
    const uint64_t before = handle_.transfer->received_bytes;
    const Status status = queue_.Fetch();
    handle_.remote->arrived_bytes += handle_.transfer->received_bytes - before;
    return Tolerate(status);
  }

  Status Tolerate(const Status& status) {
    if (!absl::IsDataLoss(status)) return status;
    damage_.Update(status);
    damaged_ = true;
    return OkStatus();
  }

  // A later arrival may share a damaged page and be found whole. The one that stays covers it.
  Status FinishWalked() {
    RETURN_IF_ERROR(Drain());
    const std::vector<std::string> keys = std::exchange(walked_, {});
    if (std::exchange(damaged_, false) || !may_finish_ || keys.empty()) return OkStatus();
    snapshot::Transaction transaction;
    for (const std::string& key : keys) transaction.Erase(kArrivals, key);
    RETURN_IF_ERROR(db_.catalog().Commit(transaction));
    handle_.remote->arriving -= keys.size();
    return OkStatus();
  }

  Database& db_;
  storage::Store& store_;
  const RemoteHandle& handle_;
  const bool may_finish_;
  BlockQueue queue_;
  snapshot::Tracer tracer_;
  std::vector<std::string> walked_;
  bool damaged_ = false;  // Damage has been met since the last FinishWalked.
  Status damage_;
};

std::optional<Lease> LockFetching(Database& db, const Remote& remote, Deadline deadline) {
  return db.locks().LockExclusive({LockKind::kFetch, remote.name}, deadline);
}

Status FetchLocked(Database& db, const RemoteHandle& handle) {
  const std::string prefix = snapshot::Key(handle.ledger().bucket_id(), "");
  std::vector<std::string> keys;
  RETURN_IF_ERROR(
      db.catalog().reader().ScanKeys(Cat(kArrivals.prefix, prefix), [&](std::string_view rest) {
        keys.push_back(Cat(prefix, rest));
        return OkStatus();
      }));
  if (keys.empty()) return OkStatus();
  handle.transfer->SetStage("Fetching pages");
  // A push may have mended a pack that was found damaged. If the ledger itself is, packs may not
  // be.
  const Status caught_up = handle.ledger().CatchUp(*handle.transfer);
  if (!absl::IsDataLoss(caught_up)) RETURN_IF_ERROR(caught_up);
  // A collection that began before these arrivals may yet delete a page that the store is found to
  // have. So nothing counts as whole until that one has ended.
  if (!db.locks().LockExclusive({LockKind::kCollection}, Clock::now())) {
    RETURN_IF_ERROR(Fetching(db, handle, /*may_finish=*/false).Run(keys));
    RETURN_IF_ERROR(LockMaintenance(db, LockKind::kCollection, [&](auto...) {
                      return handle.transfer->Tick();
                    }).status());
  }
  return Fetching(db, handle, /*may_finish=*/true).Run(keys);
}

}  // namespace

void Arrivals::Add(snapshot::Transaction& transaction, const snapshot::Roots& roots, Rank rank) {
  records::Arrival arrival;
  arrival.mutable_volumes()->Add(roots.volumes.begin(), roots.volumes.end());
  *arrival.mutable_system() = roots.system;
  *arrival.mutable_commands() = roots.commands;
  // In the order in which they are added, since neighbouring snapshots share the most.
  const std::string place = Cat(rank == Rank::kFirst ? "0/" : "1/", snapshot::KeyPart(count_++));
  transaction.Put(kArrivals, Cat(remote_.ledger.bucket_id(), "/", place, snapshot::NewId()),
                  arrival);
}

Status Arrivals::Commit(const std::function<Status()>& commit) {
  remote_.arriving += count_;
  Status status = commit();
  if (!status.ok()) remote_.arriving -= count_;
  return status;
}

Status ArrivalFetcher::FetchAll(const RemoteHandle& handle) {
  handle.transfer->SetStage("Fetching pages");
  // The lock's holder fetches the same, and each of its requests is bounded.
  std::optional<Lease> lock;
  for (uint64_t seen = handle.remote->arrived_bytes; !lock;) {
    lock = LockFetching(db_, *handle.remote, After(std::chrono::milliseconds(100)));
    const uint64_t arrived = handle.remote->arrived_bytes;
    handle.transfer->received_bytes += arrived - std::exchange(seen, arrived);
    RETURN_IF_ERROR(handle.transfer->Tick());
  }
  Status status = FetchLocked(db_, handle);
  if (!absl::IsCancelled(status)) {
    remotes_.NoteOutcome(*handle.remote, Remotes::Task::kFetch, status);
  }
  return status;
}

void ArrivalFetcher::FetchUnlessBusy(const std::shared_ptr<Remote>& remote) {
  const std::optional<Lease> lock = LockFetching(db_, *remote, Clock::now());
  const StatusOr<RemoteHandle> handle =
      remotes_.Acquire(remote, [&](auto...) { return shutdown_.Check(); });
  if (!lock || !handle.ok()) return;
  remotes_.NoteOutcome(*remote, Remotes::Task::kFetch, FetchLocked(db_, *handle));
}

void ArrivalFetcher::FetchInBackground(const std::shared_ptr<Remote>& remote) {
  threads_.StartWhenPossible("fetch", [this, remote] { FetchUnlessBusy(remote); });
}

}  // namespace snapvm::server
