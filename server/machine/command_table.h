// The commands that go with a guest into its snapshots: those that run, and the latest that ended
// with no client waiting.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/machine/command.h"

namespace snapvm::server {

// Thread-safe.
class CommandTable {
 public:
  CommandTable() = default;

  // Fills an empty table from a snapshot's.
  Status Load(Context& context, const records::Blob& stored);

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
  void SetDiskObstacle(const Status& obstacle);

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Command>> commands_;
  size_t reserved_ = 0;
  Status disk_obstacle_;
  Status closed_;
};

}  // namespace snapvm::server
