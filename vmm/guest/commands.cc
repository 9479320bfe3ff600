#include "vmm/guest/commands.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "proto/errors.h"
#include "vmm/guest/program.h"
#include "vmm/guest/start_command.h"

namespace snapvm::guest {
namespace {

// Counts those that have ended, and that the daemon has yet to finish with.
constexpr size_t kMaxKnown = 4 * Commands::kMaxRunning;

}  // namespace

Commands::Commands(Workload& workload, Reaper& reaper)
    : context_{workload, reaper, Fd(open("/dev/null", O_RDWR | O_CLOEXEC)),
               Fd(open("/dev/pts", O_PATH | O_CLOEXEC))},
      budget_{.limit_bytes =
                  2 * OutputLog::kMaxWaitingBytes + workload.command_limits().memory_bytes / 128} {}

StatusOr<Commands::NamedShell*> Commands::ReserveShell(const std::string& name) {
  if (!shells_.contains(name) && shells_.size() >= kMaxShells) {
    std::erase_if(shells_,
                  [](auto& entry) { return !entry.second.busy && !entry.second.shell.open(); });
    if (shells_.size() >= kMaxShells) {
      return Error(api::NO_CAPACITY, Cat("the session has ", kMaxShells,
                                         " shells, which is the limit; run `exit` in one"));
    }
  }
  NamedShell& named = shells_[name];
  if (std::exchange(named.busy, true)) {
    return Error(api::SHELL_BUSY, Cat("the shell ", Quoted(name),
                                      " is running another command; wait, or use another shell"));
  }
  return &named;
}

Status Commands::Start(const std::string& id, api::CommandSpec spec, std::string authority,
                       std::shared_ptr<const api::ImageConfig> defaults) {
  const MutexLock lock(mutex_);
  if (commands_.contains(id)) {
    return Error(api::INVALID_REQUEST, Cat("the guest has a command ", Quoted(id), " already"));
  }
  const auto command = std::make_shared<Command>(budget_);
  if (running_ >= kMaxRunning || commands_.size() >= kMaxKnown ||
      !command->output().space_available().valid()) {
    return Error(api::NO_CAPACITY, Cat("the session is at its limit of ", kMaxRunning,
                                       " running commands; wait for some, or kill them"));
  }
  NamedShell* named = nullptr;
  if (!spec.shell().empty()) {
    ASSIGN_OR_RETURN(named, ReserveShell(spec.shell()));
  }
  const Status started =
      StartThread([this, held = command, named, number = ++last_number_, spec = std::move(spec),
                   authority = std::move(authority), defaults = std::move(defaults)]() mutable {
        Job job(context_, std::move(held));
        // A workload that has filled /run/snapvm must still be able to run what would mend that.
        if (const Status trusted =
                authority.empty() ? OkStatus() : trust_.Extend(authority, *defaults, spec);
            !trusted.ok()) {
          Warn(trusted);
        }
        const api::ImageConfig extended = openssl_.Extend(*defaults);
        api::Exit exit = named == nullptr
                             ? RunProgram(job, std::move(spec), extended)
                             : named->shell.Run(job, number, std::exchange(spec, {}), extended);
        {
          // Before the daemon hears of the end, so that it can start the next command at once.
          const MutexLock ending(mutex_);
          --running_;
          if (named != nullptr) named->busy = false;
        }
        job.Finish(std::move(exit));
      });
  if (!started.ok()) {
    if (named != nullptr) named->busy = false;
    return Error(api::NO_CAPACITY, ToStd(started.message()));
  }
  ++running_;
  commands_[id] = command;
  return OkStatus();
}

Status Commands::StartImage(const api::ImageConfig& defaults, Duration timeout, Call& call) {
  return RunStartCommand(context_, openssl_.Extend(defaults), timeout, call);
}

StatusOr<std::shared_ptr<Command>> Commands::Find(const std::string& id) {
  const MutexLock lock(mutex_);
  if (const auto entry = commands_.find(id); entry != commands_.end()) return entry->second;
  return Error(api::COMMAND_NOT_FOUND, Cat("the guest has no command ", Quoted(id)));
}

void Commands::Forget(const std::string& id, const Command& command) {
  const MutexLock lock(mutex_);
  const auto entry = commands_.find(id);
  if (entry != commands_.end() && entry->second.get() == &command) commands_.erase(entry);
}

void Commands::KeepOnly(const google::protobuf::RepeatedPtrField<std::string>& ids) {
  const MutexLock lock(mutex_);
  for (auto entry = commands_.begin(); entry != commands_.end();) {
    if (std::find(ids.begin(), ids.end(), entry->first) != ids.end()) {
      ++entry;
    } else {
      entry->second->Abandon();
      entry = commands_.erase(entry);
    }
  }
}

}  // namespace snapvm::guest
