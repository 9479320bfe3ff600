// A command as the host knows it, between the thread that follows it in the guest and the clients
// that follow it here.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "server/machine/output_log.h"
#include "server/records/tables.h"
#include "snapshot/volume.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

// Thread-safe.
class Command {
 public:
  // The command at one instant. Taking it is quick enough to do while the VM is stopped.
  struct State {
    records::Command record;  // Without its output and input.
    OutputLog output;
    InputLog input;

    StatusOr<records::Command> Record(snapshot::Volumes& volumes) const;
  };

  // One client's place in the output. The command waits for it rather than let it miss anything.
  class Reader {
   public:
    Reader(std::shared_ptr<Command> command, uint64_t offset);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Passes on output and gaps until the command has ended or, without `wait`, until there is no
    // more for now. Fails as the command does.
    Status Read(const std::function<Status(const v1::CommandUpdate&)>& sink, bool wait,
                const vmm::Cancelled& cancelled);

   private:
    Status Pass(const v1::Output& piece,
                const std::function<Status(const v1::CommandUpdate&)>& sink);

    const std::shared_ptr<Command> command_;
    std::list<uint64_t>::iterator place_;
    uint64_t offset_;
  };

  // `started` is false for one that the guest has yet to answer for.
  Command(snapshot::Volumes& volumes, uint64_t output_cap_bytes, records::Command record,
          bool started);

  const std::string& id() const { return id_; }
  v1::Command Describe() const;
  State GetState() const;
  bool running() const;
  bool has_readers() const;
  // Why its step will not end for now, if it will not.
  Status stall() const;

  // Returns once the guest has started it, or it has ended without.
  Status AwaitStart(const vmm::Cancelled& cancelled) const;

  // These two are for the one thread that follows it in the guest. Append checks what the guest
  // sent, and waits for slow readers.
  void SetStarted(int pid);
  Status Append(v1::Output piece);

  // Puts on record what a caller is about to send it, and fills in the offsets and the time. That
  // comes first because the command may end on it. A repeat of the latest write is left out.
  void AddInput(v1::Input piece);

  // Lets readers see the end, which is now durable.
  void SetEnded(const records::Command& record);

  // Its start cannot be stored. It runs on.
  void SetUnstored(const Status& cause);

  // Fails the readers who wait for more, for as long as it is not OK. It runs on.
  void SetDiskStall(const Status& stall);

  // Fails all readers: the guest has gone, or the end cannot be stored.
  void SetFailure(const Status& failure);

 private:
  bool RunningLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return record_.info().state() == v1::Command::RUNNING;
  }
  uint64_t ElapsedMicrosLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  template <typename Log>
  void RetireOldest(Log Command::*member) ABSL_LOCKS_EXCLUDED(mutex_);

  snapshot::Volumes& volumes_;
  const uint64_t output_cap_bytes_;
  const std::string id_;

  Mutex adding_input_;  // Taken before mutex_.

  mutable Mutex mutex_;
  mutable std::condition_variable changed_;
  records::Command record_ ABSL_GUARDED_BY(mutex_);  // Without its output and input.
  OutputLog output_ ABSL_GUARDED_BY(mutex_);
  InputLog input_ ABSL_GUARDED_BY(mutex_);
  std::vector<snapshot::Pin> pins_ ABSL_GUARDED_BY(mutex_);  // On the segments that it has stored.
  bool started_ ABSL_GUARDED_BY(mutex_);
  Status failure_ ABSL_GUARDED_BY(mutex_);
  Status unstored_ ABSL_GUARDED_BY(mutex_);
  Status disk_stall_ ABSL_GUARDED_BY(mutex_);
  std::list<uint64_t> places_ ABSL_GUARDED_BY(mutex_);  // Each reader's offset.
};

// The end of a command whose machine went away.
v1::Exit LostExit(std::string_view cause);

void SetExit(v1::Command& command, const v1::Exit& exit);

}  // namespace snapvm::server
