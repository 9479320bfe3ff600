#include "clients/gateway/e2b/templates/runners.h"

#include "base/log.h"
#include "base/thread.h"
#include "clients/gateway/e2b/templates/builder.h"

namespace snapvm::gateway {
namespace {

Status ResumeBuild(const Caller& caller, const std::string& template_id,
                   const std::string& build_id, const std::stop_token& stop) {
  const std::stop_callback cancel(stop, [&] { caller.daemon.Cancel(); });
  // Read only now, since an earlier thread may have gone on after the caller looked.
  ASSIGN_OR_RETURN(BuildRecord record, BuildRecord::Open(caller, template_id, build_id));
  return record.state() == "building" ? RunBuild(caller, record, stop) : OkStatus();
}

}  // namespace

Status BuildRunners::Drive(const Caller& caller, const std::string& template_id,
                           const std::string& build_id) {
  const MutexLock lock(mutex_);
  std::erase_if(runners_, [](const auto& entry) { return entry.second.done.load(); });
  if (runners_.contains(build_id) || runners_.size() >= kMaxRunning) return OkStatus();
  // The request's own client is cancelled when its connection ends.
  ASSIGN_OR_RETURN(Client daemon, caller.daemon.WithToken(caller.secret));
  Runner& runner = runners_[build_id];
  StatusOr<std::jthread> thread = StartThread(
      "template-build", [&done = runner.done, own = Caller{daemon, caller.token, caller.secret},
                         template_id, build_id](const std::stop_token& stop) {
        if (const Status status = ResumeBuild(own, template_id, build_id, stop); !status.ok()) {
          Log(LogLevel::kDebug, "build ", build_id, " waits for its next poll: ", status.message());
        }
        done = true;
      });
  if (!thread.ok()) runner.done = true;
  ASSIGN_OR_RETURN(runner.thread, std::move(thread));
  return OkStatus();
}

}  // namespace snapvm::gateway
