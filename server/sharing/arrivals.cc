#include "server/sharing/arrivals.h"

#include "server/records/maintenance_lock.h"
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
  Fetching(Context& context, const RemoteUse& use, bool may_finish)
      : context_(context),
        store_(context.volumes.store()),
        use_(use),
        may_finish_(may_finish),
        queue_(store_, use.ledger(), *use.transfer),
        tracer_(store_, snapshot::Tracer::Pages::kTrust, kFetchingMemoryBytes,
                [this](const storage::ObjectId& id, uint64_t) { return Want(id); }) {}

  Status Run(const std::vector<std::string>& keys) {
    for (const std::string& key : keys) {
      ASSIGN_OR_RETURN(const auto arrival, context_.catalog.Find(kArrivals, key));
      if (!arrival) continue;
      RETURN_IF_ERROR(Tolerate(tracer_.Trace(RootsOfArrival(*arrival))));
      walked_.push_back(key);
      if (walked_.size() == kMaxQueuedArrivals || key == keys[0]) RETURN_IF_ERROR(Settle());
    }
    RETURN_IF_ERROR(Settle());
    return damage_;
  }

 private:
  // A node is wanted too if it was read, and the store had no room for it.
  Status Want(const storage::ObjectId& id) {
    RETURN_IF_ERROR(use_.transfer->Tick());
    if (store_.upkeep().Holds(id)) return OkStatus();
    ASSIGN_OR_RETURN(const auto place, use_.ledger().Find(kPlaces, id.bytes()));
    if (!place) return storage::BucketDamaged("its ledger", Cat("lacks page ", Hex(id.bytes())));
    queue_.Add(*place, id);
    return queue_.size() < kMaxQueuedBlocks ? OkStatus() : Drain();
  }

  Status Drain() {
    const uint64_t before = use_.transfer->received_bytes;
    const Status status = queue_.Fetch();
    use_.remote->arrived_bytes += use_.transfer->received_bytes - before;
    return Tolerate(status);
  }

  Status Tolerate(const Status& status) {
    if (!absl::IsDataLoss(status)) return status;
    damage_.Update(status);
    spoiled_ = true;
    return OkStatus();
  }

  // A later arrival may share a damaged page and be found whole. The one that stays covers it.
  Status Settle() {
    RETURN_IF_ERROR(Drain());
    const std::vector<std::string> keys = std::exchange(walked_, {});
    if (std::exchange(spoiled_, false) || !may_finish_ || keys.empty()) return OkStatus();
    snapshot::Transaction transaction;
    for (const std::string& key : keys) transaction.Erase(kArrivals, key);
    RETURN_IF_ERROR(context_.catalog.Commit(transaction));
    use_.remote->arriving -= keys.size();
    return OkStatus();
  }

  Context& context_;
  storage::Store& store_;
  const RemoteUse& use_;
  const bool may_finish_;
  BlockQueue queue_;
  snapshot::Tracer tracer_;
  std::vector<std::string> walked_;
  bool spoiled_ = false;  // Damage has been met since the last Settle.
  Status damage_;
};

std::optional<Lease> TryFetchTurn(Context& context, const Remote& remote, Deadline deadline) {
  return context.claims.Exclusive(Cat("fetch/", remote.name), deadline);
}

Status FetchInTurn(Context& context, const RemoteUse& use) {
  const std::string prefix = snapshot::Key(use.ledger().bucket_id(), "");
  std::vector<std::string> keys;
  RETURN_IF_ERROR(
      context.catalog.reader().ScanKeys(Cat(kArrivals.prefix, prefix), [&](std::string_view rest) {
        keys.push_back(Cat(prefix, rest));
        return OkStatus();
      }));
  if (keys.empty()) return OkStatus();
  use.transfer->SetStage("Fetching pages");
  // A push may have mended a pack that was found damaged. If the ledger itself is, packs may not
  // be.
  const Status caught_up = use.ledger().CatchUp(*use.transfer);
  if (!absl::IsDataLoss(caught_up)) RETURN_IF_ERROR(caught_up);
  // A collection that began before these arrivals may yet delete a page that the store is found to
  // have. So nothing counts as whole until that one has ended.
  if (!IsTurnFree(context, "collection")) {
    RETURN_IF_ERROR(Fetching(context, use, /*may_finish=*/false).Run(keys));
    RETURN_IF_ERROR(
        AwaitTurn(context, "collection", [&](auto...) { return use.transfer->Tick(); }).status());
  }
  return Fetching(context, use, /*may_finish=*/true).Run(keys);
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

snapshot::Roots RootsOfArrival(const records::Arrival& arrival) {
  return {.volumes = {arrival.volumes().begin(), arrival.volumes().end()},
          .system = arrival.system(),
          .commands = arrival.commands()};
}

Status AwaitArrivals(Context& context, const RemoteUse& use) {
  use.transfer->SetStage("Fetching pages");
  // The turn's holder fetches the same, and each of its requests is bounded.
  std::optional<Lease> turn;
  for (uint64_t seen = use.remote->arrived_bytes; !turn;) {
    turn = TryFetchTurn(context, *use.remote, After(std::chrono::milliseconds(100)));
    const uint64_t arrived = use.remote->arrived_bytes;
    use.transfer->received_bytes += arrived - std::exchange(seen, arrived);
    RETURN_IF_ERROR(use.transfer->Tick());
  }
  Status status = FetchInTurn(context, use);
  if (!absl::IsCancelled(status)) {
    context.remotes->NoteOutcome(*use.remote, Remotes::Chore::kFetch, status);
  }
  return status;
}

void FetchArrivals(Context& context, const std::shared_ptr<Remote>& remote) {
  const std::optional<Lease> turn = TryFetchTurn(context, *remote, Clock::now());
  const StatusOr<RemoteUse> use = context.remotes->Use(
      remote, [&](auto...) { return context.stopping ? ShuttingDown() : OkStatus(); });
  if (!turn || !use.ok()) return;
  context.remotes->NoteOutcome(*remote, Remotes::Chore::kFetch, FetchInTurn(context, *use));
}

}  // namespace snapvm::server
