// The commands that the daemon knows by id, and the persistent shells that they run in.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "vmm/guest/command.h"
#include "vmm/guest/job.h"
#include "vmm/guest/random/openssl_config.h"
#include "vmm/guest/shell.h"
#include "vmm/guest/trust.h"

namespace snapvm::guest {

// Thread-safe. Its threads are never joined, so it must last as long as the process.
class Commands {
 public:
  static constexpr size_t kMaxRunning = 256;
  static constexpr size_t kMaxShells = 64;

  Commands(Workload& workload, Reaper& reaper);

  // Enters the command under `id`, and starts it in the background. `authority` is as in Run.
  Status Start(const std::string& id, api::CommandSpec spec, std::string authority,
               std::shared_ptr<const api::ImageConfig> defaults);

  // The call Start. What it starts has no id.
  Status StartImage(const api::ImageConfig& defaults, Duration timeout, Call& call);

  StatusOr<std::shared_ptr<Command>> Find(const std::string& id);

  // Forgets an ended command, unless its id has passed to another.
  void Forget(const std::string& id, const Command& command);

  // Forgets all the others. Those that still run go on, and their output is discarded.
  void KeepOnly(const google::protobuf::RepeatedPtrField<std::string>& ids);

 private:
  struct NamedShell {
    Shell shell;
    bool busy = false;
  };

  // The shell stays where it is until it is marked as not busy.
  StatusOr<NamedShell*> ReserveShell(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  JobContext context_;
  OutputBudget budget_;
  CaTrust trust_;
  OpenSslConfig openssl_;

  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Command>> commands_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, NamedShell> shells_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::guest
