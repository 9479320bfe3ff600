// What a daemon keeps in its home: pages, records and the key that signs them, with the locks on
// those records.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "proto/errors.h"
#include "server/core/locks.h"
#include "server/records/daemon_log.h"
#include "server/records/tables.h"
#include "snapshot/blob.h"
#include "snapshot/volume.h"
#include "storage/store.h"

namespace snapvm::server {

inline constexpr char kStoreDirectory[] = "store";  // In the home.

// Thread-safe.
class Database {
 public:
  // `options` are the store's, less its directory. Their memory covers the cache of volumes too.
  // The caller has locked the home, whose scratch directory is emptied.
  static StatusOr<std::unique_ptr<Database>> Open(const std::string& home,
                                                  storage::StoreOptions options);

  storage::Store& store() { return *store_; }
  snapshot::Volumes& volumes() { return volumes_; }
  snapshot::Catalog& catalog() { return catalog_; }
  LockTable& locks() { return locks_; }
  DaemonLog& daemon_log() { return *daemon_log_; }
  const audit::Signer& signer() const { return daemon_log_->signer(); }
  const std::string& scratch_directory() const { return scratch_directory_; }
  uint64_t memory_limit_bytes() const { return memory_limit_bytes_; }

 private:
  Database(std::unique_ptr<storage::Store> store, uint64_t memory_bytes);

  const uint64_t memory_limit_bytes_;
  const std::unique_ptr<storage::Store> store_;
  snapshot::Volumes volumes_;
  snapshot::Catalog catalog_;
  LockTable locks_;
  std::unique_ptr<DaemonLog> daemon_log_;
  std::string scratch_directory_;
};

}  // namespace snapvm::server
