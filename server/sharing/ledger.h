// A bucket's ledger: the numbered entries that say all that it holds, and who owns each session.
// An entry is made with a conditional write, so of two hosts that want one number only one gets it.
// Each daemon applies the entries to tables of its own, and looks things up there.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/tables.h"
#include "snapshot/catalog.h"
#include "snapvm/store/v1/remote.pb.h"
#include "storage/remote/sealer.h"

namespace snapvm::server {

// Thread-safe.
class Ledger {
 public:
  Ledger(snapshot::Catalog& catalog, std::shared_ptr<storage::Bucket> bucket,
         storage::Sealer sealer)
      : catalog_(catalog), sealer_(std::move(sealer)), bucket_(std::move(bucket)) {}

  const std::string& bucket_id() const { return sealer_.bucket_id(); }
  const storage::Sealer& sealer() const { return sealer_; }

  std::shared_ptr<storage::Bucket> bucket() const;
  // For new credentials, or a new address.
  void SetBucket(std::shared_ptr<storage::Bucket> bucket);

  // Applies the entries that others have made. REMOTE_DAMAGED if the bucket has lost one.
  Status CatchUp(storage::Transfer& transfer);

  // Adds what `prepare` returns, unless that is empty. Whenever another host has been quicker, it
  // catches up and asks again. So `prepare` has seen in the tables every entry before its own.
  // After a failure, the entry may have been made, or may yet be.
  Status Append(const std::function<StatusOr<records::LedgerEntry>()>& prepare,
                storage::Transfer& transfer);

  // Erases the tables.
  Status Forget();

  template <typename Record>
  StatusOr<std::optional<Record>> Find(snapshot::Table<Record> table, std::string_view key) const {
    return catalog_.Find(table, snapshot::Key(bucket_id(), key));
  }

  // `visit(rest, record)` returns whether to go on.
  template <typename Record, typename Visit>
  Status Scan(snapshot::Table<Record> table, std::string_view prefix, const Visit& visit) const {
    return catalog_.Scan(table, snapshot::Key(bucket_id(), prefix), "", visit);
  }

 private:
  // For reading or writing entries.
  StatusOr<Lease> Lock(storage::Transfer& transfer);

  // These need that lock.
  StatusOr<records::LedgerPosition> Position() const;
  Status ReadOn(records::LedgerPosition& position, storage::Transfer& transfer);
  Status Apply(records::LedgerPosition& position, const std::string& sealed);

  snapshot::Catalog& catalog_;
  const storage::Sealer sealer_;

  LockTable locks_;

  mutable Mutex mutex_;
  std::shared_ptr<storage::Bucket> bucket_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
