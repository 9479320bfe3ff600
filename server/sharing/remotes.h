// The buckets that a daemon knows. They are also where its store finds the objects of what has been
// pulled and has not all arrived.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/database.h"
#include "server/sharing/ledger.h"
#include "storage/upkeep.h"

namespace snapvm::server {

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
struct RemoteHandle {
  std::shared_ptr<Remote> remote;
  Lease lease;
  std::unique_ptr<storage::Transfer> transfer;

  Ledger& ledger() const { return remote->ledger; }
};

// Thread-safe. It must outlive all that reads the store.
class Remotes final : public storage::ObjectSource {
 public:
  // What the daemon does by itself, and whose failure is shown with the remote.
  enum class Task { kFetch, kPush };

  using BucketOpener =
      std::function<StatusOr<std::unique_ptr<storage::Bucket>>(storage::S3Options)>;

  struct Options {
    Duration retry_timeout{};  // For how long a request is tried again.
    std::string host_name;     // Only for people: nothing rests on it. Empty: the host's.
    BucketOpener open_bucket = storage::OpenS3;
  };

  // It reaches no bucket.
  static StatusOr<std::unique_ptr<Remotes>> Open(Database& db, const Options& options);

  Remotes(Database& db, const Options& options);
  ~Remotes() override { db_.store().upkeep().SetFallbackSource(nullptr); }

  const std::string& host_name() const { return host_name_; }

  // Gives an item that name, and the time.
  void Stamp(v1::RemoteItem& item) const;

  // As in remote.proto.
  StatusOr<v1::Remote> Add(const Caller& caller, v1::AddRemoteRequest request,
                           const storage::Progress& progress);
  Status Delete(Requests& requests, const Caller& caller, const v1::DeleteRemoteRequest& in);
  Status List(const v1::ListRemotesRequest& in, v1::ListRemotesResponse& out) const;

  // An empty name stands for the only remote. REMOTE_NOT_FOUND if there is none.
  StatusOr<std::shared_ptr<Remote>> Find(const std::string& name) const;
  // Null if there is none.
  std::shared_ptr<Remote> FindBucket(const std::string& bucket_id) const;
  std::vector<std::shared_ptr<Remote>> All() const;

  StatusOr<RemoteHandle> Acquire(std::shared_ptr<Remote> remote, storage::Progress progress);

  // Logs a failure, unless it is the same as the last.
  void NoteOutcome(const Remote& remote, Task task, const Status& outcome);

  // Ends every transfer, now and from now on.
  void Stop() { stopped_ = true; }

  bool active() const override;
  StatusOr<bool> Has(const storage::ObjectId& id) const override;
  StatusOr<std::optional<std::string>> Fetch(const storage::ObjectId& id) override;

 private:
  std::unique_ptr<storage::Transfer> NewTransfer(const std::shared_ptr<Remote>& remote,
                                                 Duration retry_timeout,
                                                 storage::Progress progress);
  v1::Remote Describe(const records::Remote& record) const;
  Status Load(const records::Remote& record);

  Database& db_;
  const Duration retry_timeout_;
  const std::string host_name_;
  const BucketOpener open_bucket_;
  LockTable locks_;
  std::atomic<bool> stopped_ = false;

  Mutex changes_;  // Held to put a remote on record, or to take it off. Before mutex_.

  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<Remote>> by_name_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<std::string, Task>, std::string> failures_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
