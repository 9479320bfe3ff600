// What each agent's token has put into the store, and its quota of that.
//
// Snapshots share pages, so only a trace of all that a token's sessions name says what they take.
// Between two such counts, whatever they write is added as if it were new. A count is made before
// that sum can matter, and after evidence has gone. docs/access.md says what is counted.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>

#include "base/mutex.h"
#include "server/access/tokens.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "snapshot/catalog.h"
#include "snapvm/store/v1/access.pb.h"

namespace snapvm::server {

// A tenant is a token's name. One that is empty, or no agent's, has no quota. Thread-safe.
class StoredBytes {
 public:
  struct Usage {
    uint64_t used_bytes = 0;
    uint64_t quota_bytes = UINT64_MAX;
    uint64_t max_sessions = 1;
    uint64_t garbage_bytes = 0;  // Of `used_bytes`, those that count until a collection.
    bool count_due = false;      // So `used_bytes` may be much too high.

    bool over() const { return used_bytes >= quota_bytes; }
  };

  StoredBytes(Database& db, Tokens& tokens, const ShutdownFlag& shutdown)
      : db_(db), tokens_(tokens), shutdown_(shutdown) {}

  // For what a session has written. The sum is durable with `transaction`, or with a later one.
  // A count cannot see what is not committed, so none undoes the charge while `transaction` exists.
  void Charge(const std::string& tenant, uint64_t bytes,
              snapshot::Transaction* transaction = nullptr);

  // For what a throw-away copy has written, or what was stored early and no snapshot took. It
  // counts until the next collection has ended.
  void ChargeUntilCollected(const std::string& tenant, uint64_t bytes);
  // For an image that is about to be stored. A tenant can remove its images, and their pages stay
  // until a collection. So beyond one quota's worth since the last, these count as the above do.
  void NoteImage(const std::string& tenant, uint64_t bytes);
  void NoteCollection();

  // Makes a count due, since some of the tenant's evidence has gone.
  void Recount(const std::string& tenant);

  // Waits for a count that is due, until the deadline.
  StatusOr<Usage> UsageOf(const std::string& tenant, Deadline deadline = {});

  // QUOTA_EXCEEDED, with the ways out, if the tenant is over its quota.
  Status CheckRoom(const std::string& tenant);

  // Counts are made while the result is held.
  Lease StartCounting();

 private:
  friend class ScratchCharge;

  struct Account {
    uint64_t bytes = 0;          // As counted, and written since.
    uint64_t counted_bytes = 0;  // 0 if this daemon has made no count.
    uint64_t pending_bytes = 0;  // Of `bytes`, those whose transactions still exist.
    uint64_t garbage_bytes = 0;
    uint64_t image_bytes = 0;
    uint64_t scratch_bytes = 0;
    uint64_t recounts_wanted = 0;
    uint64_t recounts_made = 0;
    bool changed = true;  // So a count may have come due.
    Deadline next_try;    // After a count has failed.
  };

  Account& AccountOf(const std::string& tenant) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status CountAllDue(const std::stop_token& stop);
  Status Count(const std::string& tenant, const std::stop_token& stop);

  Database& db_;
  Tokens& tokens_;
  const ShutdownFlag& shutdown_;

  Mutex mutex_;
  std::condition_variable counted_;
  std::map<std::string, Account> accounts_ ABSL_GUARDED_BY(mutex_);
};

// What an import, or a guest that takes no snapshots, has written to scratch files. It counts while
// this is held.
class ScratchCharge {
 public:
  ScratchCharge(StoredBytes& accounts, std::string tenant)
      : accounts_(accounts), tenant_(std::move(tenant)) {}
  ScratchCharge(const ScratchCharge&) = delete;
  ScratchCharge& operator=(const ScratchCharge&) = delete;
  ~ScratchCharge() { Set(0); }

  // Set, and then as CheckRoom.
  Status Update(uint64_t bytes);

  void Set(uint64_t bytes);

 private:
  StoredBytes& accounts_;
  const std::string tenant_;
  uint64_t bytes_ = 0;
};

}  // namespace snapvm::server
