#include "server/machine/command_table.h"

#include <algorithm>

#include "proto/errors.h"

namespace snapvm::server {
namespace {

constexpr ptrdiff_t kMaxEndedCommands = 16;

// More than the agent runs at once, since one that has ended counts until its snapshot is stored.
// Each has a stream of the channel, and the snapshot needs one too.
constexpr size_t kMaxOpenCommands = 384;

bool HasEnded(const std::shared_ptr<Command>& command) { return !command->running(); }

}  // namespace

Status CommandTable::Load(snapshot::Volumes& volumes, uint64_t output_cap_bytes,
                          const records::Blob& stored) {
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes, stored, table));
  for (records::Command& record : *table.mutable_commands()) {
    RETURN_IF_ERROR(Add(
        std::make_shared<Command>(volumes, output_cap_bytes, std::move(record), /*started=*/true)));
  }
  return OkStatus();
}

StatusOr<Lease> CommandTable::Reserve() {
  const MutexLock lock(mutex_);
  const size_t open =
      commands_.size() - std::count_if(commands_.begin(), commands_.end(), HasEnded);
  if (open + reserved_ >= kMaxOpenCommands) {
    return Error(v1::NO_CAPACITY,
                 "the session has too many commands at once; wait for some to end");
  }
  ++reserved_;
  return Lease([this] {
    const MutexLock done(mutex_);
    --reserved_;
  });
}

Status CommandTable::Add(std::shared_ptr<Command> command) {
  const MutexLock lock(mutex_);
  command->SetDiskStall(disk_stall_);
  if (closed_.ok()) commands_.push_back(std::move(command));
  return closed_;
}

std::shared_ptr<Command> CommandTable::Find(const std::string& id) const {
  const MutexLock lock(mutex_);
  const auto found = std::find_if(commands_.begin(), commands_.end(),
                                  [&](const auto& command) { return command->id() == id; });
  return found != commands_.end() ? *found : nullptr;
}

std::vector<std::shared_ptr<Command>> CommandTable::All() const {
  const MutexLock lock(mutex_);
  return commands_;
}

std::vector<std::shared_ptr<Command>> CommandTable::Running() const {
  std::vector<std::shared_ptr<Command>> running = All();
  std::erase_if(running, HasEnded);
  return running;
}

void CommandTable::Remove(const std::string& id) {
  const MutexLock lock(mutex_);
  std::erase_if(commands_, [&](const auto& command) { return command->id() == id; });
}

void CommandTable::Trim() {
  const MutexLock lock(mutex_);
  while (std::count_if(commands_.begin(), commands_.end(), HasEnded) > kMaxEndedCommands) {
    // By its end, since the oldest to start may be a long build that has only just finished.
    const auto end_time = [](const std::shared_ptr<Command>& command) {
      const v1::Command info = command->Describe();
      return std::tuple(!info.has_end_time(), info.end_time().seconds(), info.end_time().nanos());
    };
    commands_.erase(
        std::min_element(commands_.begin(), commands_.end(),
                         [&](const auto& a, const auto& b) { return end_time(a) < end_time(b); }));
  }
}

void CommandTable::SetDiskStall(const Status& stall) {
  const MutexLock lock(mutex_);
  disk_stall_ = stall;
  for (const auto& command : commands_) command->SetDiskStall(stall);
}

void CommandTable::Close(const Status& reason) {
  const MutexLock lock(mutex_);
  closed_ = reason;
  for (const auto& command : commands_) command->SetFailure(reason);
}

}  // namespace snapvm::server
