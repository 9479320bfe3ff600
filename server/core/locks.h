// Locks by key, for what is held too long for a mutex: across a snapshot, a boot or a download.
#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "base/mutex.h"
#include "base/time.h"
#include "server/core/lease.h"

namespace snapvm::server {

// How long a call waits for another that holds what it needs.
inline constexpr std::chrono::minutes kMaxWait(10);

// In order of rank. A thread may wait for a lock only if it ranks after every exclusive lock that
// the thread holds. Breaking that rule aborts a debug or sanitizer build, and is logged as an error
// in a release.
//
// Taking a lock without waiting is always allowed. Shared locks that are held do not count, because
// nothing waits long to exclude them: see LockSnapshotExclusive and Remotes::Delete.
enum class LockKind {
  kRequest,           // By caller and request id: a retry waits for the first call.
  kName,              // Of a session or a snapshot, until the commit that takes it.
  kImageName,         // The same, and while the image is removed.
  kRemote,            // By name: shared by transfers, exclusive to remove it.
  kFetch,             // By remote: fetching the pages that have yet to arrive.
  kCollection,        // Garbage collection.
  kCheck,             // fsck.
  kImport,            // An import or a pull. Only its holder waits for a second kRecord.
  kBoot,              // By image and machine: booting it.
  kRecord,            // By session id: see LockRecord.
  kErasure,           // By session id: erasing what is left of a purged session.
  kSessionOperation,  // See OperationLock.
  kSnapshot,          // By id: shared to use it, exclusive to remove it. Several may be held.
  kSnapshotNames,     // By id: changing its names.
  kStart,             // Shared while new sessions are put on record, exclusive at shutdown.
  kSessionLoad,       // By id: making or dropping its object.
  kLedger,            // Reading or appending to a bucket's ledger.
  kBlock,             // By place in a bucket: fetching one block on demand.
};

struct LockKey {
  LockKind kind;
  std::string id;  // Empty if there is only one of its kind.

  bool operator<(const LockKey& other) const {
    return std::tie(kind, id) < std::tie(other.kind, other.id);
  }
};

// Thread-safe. It must outlive its leases.
class LockTable {
 public:
  // Each returns nothing if the lock cannot be had by the deadline. With a deadline that has passed
  // it does not wait.
  std::optional<Lease> LockExclusive(const LockKey& key, Deadline deadline);
  std::optional<Lease> LockShared(const LockKey& key, Deadline deadline);

 private:
  static constexpr int kExclusive = -1;

  void Unlock(const LockKey& key);

  Mutex mutex_;
  std::condition_variable released_;
  std::map<LockKey, int> holders_ ABSL_GUARDED_BY(mutex_);  // How many, or kExclusive.
};

}  // namespace snapvm::server
