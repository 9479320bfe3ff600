// The buckets that a daemon knows. They are also where its store finds the objects of what has been
// pulled and has not all arrived.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/core/context.h"
#include "server/records/request.h"
#include "server/sharing/ledger.h"
#include "storage/upkeep.h"

namespace snapvm::server {

inline constexpr snapshot::Table<records::Remote> kRemotes{"remote/"};  // name
inline constexpr snapshot::Table<records::Arrival> kArrivals{
    "arrival/"};  // bucket id, rank, random

// One known bucket. Thread-safe.
struct Remote {
  Remote(std::string known_as, snapshot::Catalog& catalog, std::shared_ptr<storage::Bucket> bucket,
         storage::Sealer sealer)
      : name(std::move(known_as)), ledger(catalog, std::move(bucket), std::move(sealer)) {}

  const std::string name;
  Ledger ledger;
  // Never less than the number of its records in kArrivals.
  std::atomic<uint64_t> arriving = 0;
  // By all transfers, for one who waits for another's.
  std::atomic<uint64_t> arrived_bytes = 0;
  // It is being removed, so its transfers end.
  std::atomic<bool> closed = false;
};

// Work with a remote, which cannot be removed until this has gone.
struct RemoteUse {
  std::shared_ptr<Remote> remote;
  Lease lease;
  std::unique_ptr<storage::Transfer> transfer;

  Ledger& ledger() const { return remote->ledger; }
};

// Thread-safe. It must outlive all that reads the store.
class Remotes final : public storage::ObjectSource {
 public:
  // What the daemon does by itself, and whose failure is shown with the remote.
  enum class Chore { kFetch, kPush };

  struct Options {
    Duration patience{};    // For how long a request is tried again.
    std::string host_name;  // Only for people: nothing rests on it. Empty: the host's.
  };

  // It reaches no bucket.
  static StatusOr<std::unique_ptr<Remotes>> Open(storage::Store& store, const Options& options);

  Remotes(storage::Store& store, const Options& options);
  ~Remotes() override { store_.upkeep().FallBackOn(nullptr); }

  const std::string& host_name() const { return host_name_; }

  // Gives an item that name, and the time.
  void Stamp(v1::RemoteItem& item) const;

  // As in remote.proto.
  StatusOr<v1::Remote> Add(Context& context, const Caller& caller, v1::AddRemoteRequest request,
                           const storage::Progress& progress);
  Status Delete(Context& context, const std::string& name, bool force, const Request& request);
  v1::Remote Describe(const records::Remote& record) const;

  // An empty name stands for the only remote. REMOTE_NOT_FOUND if there is none.
  StatusOr<std::shared_ptr<Remote>> Find(const std::string& name) const;
  // Null if there is none.
  std::shared_ptr<Remote> FindBucket(const std::string& bucket_id) const;
  std::vector<std::shared_ptr<Remote>> All() const;

  StatusOr<RemoteUse> Use(std::shared_ptr<Remote> remote, storage::Progress progress);

  // Logs a failure, unless it is the same as the last.
  void NoteOutcome(const Remote& remote, Chore chore, const Status& outcome);

  // Ends every transfer, now and from now on.
  void Stop() { stopped_ = true; }

  bool active() const override;
  StatusOr<bool> Has(const storage::ObjectId& id) const override;
  StatusOr<std::optional<std::string>> Fetch(const storage::ObjectId& id) override;

 private:
  std::unique_ptr<storage::Transfer> NewTransfer(const std::shared_ptr<Remote>& remote,
                                                 Duration patience, storage::Progress progress);
  Status Load(const records::Remote& record);

  storage::Store& store_;
  snapshot::Catalog catalog_;
  const Duration patience_;
  const std::string host_name_;
  Claims claims_;
  std::atomic<bool> stopped_ = false;

  std::mutex changes_;  // Held to put a remote on record, or to take it off. Before mutex_.

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Remote>> by_name_;
  std::map<std::pair<std::string, Chore>, std::string> failures_;
};

}  // namespace snapvm::server
