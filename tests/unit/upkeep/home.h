// A daemon's home, written as its sessions write it. There are no guests: a machine is a disk.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/daemon/daemon.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "storage/upkeep.h"
#include "tests/support/test_daemon.h"

namespace snapvm::server {

// What a disk holds: by page, the seed of its content. Seed 0 is zeros.
using Pages = std::map<uint64_t, uint64_t>;

std::string PageFor(uint64_t seed);

// The seed of a page that differs little from the others of `seed`, and so is stored as a delta.
inline uint64_t Edited(uint64_t seed, uint64_t edit) { return seed % (1ULL << 32) | edit << 32; }

inline Status Silent(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

// Ids come from the caller, so that it knows of what a failed call may have done. Thread-safe.
class Home {
 public:
  static constexpr uint64_t kDiskPages = 4096;

  static StatusOr<std::unique_ptr<Home>> Open(
      const std::string& directory, std::shared_ptr<rocksdb::FileSystem> file_system = nullptr);

  explicit Home(std::unique_ptr<Daemon> daemon) : daemon_(std::move(daemon)) {}

  Daemon& daemon() { return *daemon_; }
  Database& db() { return daemon_->db; }
  SessionRegistry& sessions() { return daemon_->sessions; }
  storage::Store& store() { return db().store(); }

  // A snapshot of an empty disk, which belongs to no session, and a session that begins from it.
  Status Create(const std::string& id, const std::string& first_snapshot);
  Status Fork(const std::string& id, const std::string& from_snapshot);

  // A step that writes `changes`, prints OutputOf its snapshot, and ends in that.
  Status Step(const std::string& id, const std::string& snapshot_id, const Pages& changes);
  static std::string OutputOf(const std::string& snapshot_id);

  Status Rewind(const std::string& id, const std::string& snapshot_id);
  Status Keep(const std::string& snapshot_id);
  Status RemoveSnapshot(const std::string& snapshot_id);
  Status RemoveAndPurge(const std::string& id);

  StatusOr<v1::Collection> Collect(const v1::CollectGarbageRequest& request = {},
                                   const storage::Progress& progress = Silent);
  v1::StoreCheck Check(bool read_data = true);

  // These two read the store itself, past every cache.
  Status ComparePages(const records::Volume& disk, const Pages& expected);
  StatusOr<std::string> ReadOutput(const std::string& id, const std::string& snapshot_id);

 private:
  Status Begin(const std::string& id, const v1::Snapshot& start, v1::Step::Kind kind);

  const std::unique_ptr<Daemon> daemon_;
};

}  // namespace snapvm::server
