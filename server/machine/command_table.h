// The commands that go with a guest into its snapshots: those that run, and the latest that ended
// with no client waiting.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/core/lease.h"
#include "server/machine/command.h"
#include "server/records/tables.h"

namespace snapvm::server {

// Thread-safe.
class CommandTable {
 public:
  CommandTable() = default;

  // Fills an empty table from a snapshot's.
  Status Load(snapshot::Volumes& volumes, uint64_t output_cap_bytes, const records::Blob& stored);

  // Room for one more, until it has been added. NO_CAPACITY if too many have yet to end.
  StatusOr<Lease> Reserve();

  // Fails with what Close was given, after that.
  Status Add(std::shared_ptr<Command> command);

  // Null if it is not here.
  std::shared_ptr<Command> Find(const std::string& id) const;

  // Oldest first.
  std::vector<std::shared_ptr<Command>> All() const;
  std::vector<std::shared_ptr<Command>> Running() const;

  // Takes out a command whose client has its result.
  void Remove(const std::string& id);

  // Takes out the oldest ended commands, if there are too many.
  void Trim();

  // Fails the readers of every command: the guest has gone.
  void Close(const Status& reason);

  // For all its commands, present and to come.
  void SetDiskStall(const Status& stall);

 private:
  mutable Mutex mutex_;
  std::vector<std::shared_ptr<Command>> commands_ ABSL_GUARDED_BY(mutex_);
  size_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  Status disk_stall_ ABSL_GUARDED_BY(mutex_);
  Status closed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
