// A bucket's ledger: the numbered entries that say all that it holds, and who owns each session.
// An entry is made with a conditional write, so of two hosts that want one number only one gets it.
// Each daemon applies the entries to tables of its own, and looks things up there.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "snapshot/catalog.h"
#include "snapvm/store/v1/remote.pb.h"
#include "storage/remote/sealer.h"

namespace snapvm::server {

namespace records = ::snapvm::store::v1;

// Each key begins with the bucket's id, and goes on with what is named here.
inline constexpr snapshot::Table<records::Place> kPlaces{"bucket-object/"};       // id, in bytes
inline constexpr snapshot::Table<records::Segment> kSegments{"bucket-segment/"};  // session, first
inline constexpr snapshot::Table<records::SharedSession> kSharedSessions{"bucket-session/"};  // id
inline constexpr snapshot::Table<records::SharedSnapshot> kSharedSnapshots{"bucket-snapshot/"};
// The snapshot that was last given a name, and may have lost it since.
inline constexpr snapshot::Table<records::Link> kSharedNames{"bucket-name/"};           // name
inline constexpr snapshot::Table<records::SharedImage> kSharedImages{"bucket-image/"};  // name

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
  using Turn = std::unique_lock<std::timed_mutex>;

  StatusOr<Turn> TakeTurn(storage::Transfer& transfer);

  // These need the turn.
  StatusOr<records::LedgerPosition> Position() const;
  Status ReadOn(records::LedgerPosition& position, storage::Transfer& transfer);
  Status Apply(records::LedgerPosition& position, const std::string& sealed);

  snapshot::Catalog& catalog_;
  const storage::Sealer sealer_;

  std::timed_mutex turn_;  // Held to read or write entries.

  mutable std::mutex mutex_;
  std::shared_ptr<storage::Bucket> bucket_;
};

}  // namespace snapvm::server
