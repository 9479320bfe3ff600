#include "vmm/guest/dispatcher.h"

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "base/mutex.h"
#include "base/text.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "vmm/guest/call.h"
#include "vmm/guest/commands.h"
#include "vmm/guest/files/connect.h"
#include "vmm/guest/files/files.h"
#include "vmm/guest/identity.h"
#include "vmm/guest/memory/describe_pages.h"
#include "vmm/guest/root_disk.h"

namespace snapvm::guest {
namespace {

// Enough that a command and the snapshot after it start no thread for their calls.
constexpr int kMaxIdleThreads = 4;

bool IsFileCall(const v1::Request& request) {
  return request.has_watch() || (request.call_case() >= v1::Request::kStat &&
                                 request.call_case() <= v1::Request::kCopyOut);
}

// Idle threads take turns to wait for a call. The part of a call that must keep its order among the
// others happens within that turn: so the daemon need not wait for Activate's reply to send more,
// and nothing from before a restore can take effect after the Activate that follows it.
class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  Dispatcher(vmm::GuestChannel& channel, Workload& workload, Reaper& reaper)
      : channel_(channel), workload_(workload), commands_(workload, reaper) {}

  Status AddThread() {
    ++idle_threads_;
    Status started = StartThread([self = shared_from_this()] { self->Serve(); });
    if (!started.ok()) --idle_threads_;
    return started;
  }

 private:
  // The part of a call that may wait. Empty if there is none.
  using Work = std::function<Status()>;

  void Serve();
  StatusOr<Work> Admit(v1::Request& request, ListenableCall& call)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(accept_mutex_);
  StatusOr<Work> AdmitForCommand(const std::string& id, std::function<Status(Command&)> work);
  Status Activate(const v1::Activate& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(accept_mutex_);
  void FinishActivate(const v1::Activate& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(accept_mutex_);
  Status ServeFreeze(uint64_t freeze_id, Call& call);
  Status Follow(const std::string& id, Command& command, uint64_t offset, ListenableCall& call);

  vmm::GuestChannel& channel_;
  Workload& workload_;
  Commands commands_;
  RootDisk disk_;
  const std::string page_layout_ = DescribePages();
  std::atomic<int> idle_threads_ = 0;

  // Held while a call is accepted and admitted.
  Mutex accept_mutex_;
  Identity identity_ ABSL_GUARDED_BY(accept_mutex_);
  std::shared_ptr<const api::ImageConfig> defaults_ ABSL_GUARDED_BY(accept_mutex_) =
      std::make_shared<api::ImageConfig>();
};

void Dispatcher::Serve() {
  MutexLock lock(accept_mutex_);
  while (true) {
    StatusOr<std::unique_ptr<vmm::ListenableStream>> stream = channel_.Accept(kNoDeadline);
    if (!stream.ok()) Die(stream.status());
    {
      ListenableCall call(*std::move(stream));
      StatusOr<v1::Request> request = call.ReceiveRequest();
      const StatusOr<Work> work = request.ok() ? Admit(*request, call) : request.status();
      if (!work.ok() || !*work) {
        call.Finish(work.status());
        if (work.ok() && request->has_activate()) FinishActivate(request->activate());
        continue;
      }
      --idle_threads_;
      lock.unlock();
      call.Finish((*work)());
      // Its credentials are no longer the agent's.
      if (IsFileCall(*request)) return;
    }
    if (idle_threads_ >= kMaxIdleThreads) return;
    ++idle_threads_;
    lock.lock();
  }
}

StatusOr<Dispatcher::Work> Dispatcher::Admit(v1::Request& request, ListenableCall& call) {
  if (request.has_activate()) {
    RETURN_IF_ERROR(Activate(request.activate()));
    call.result().set_page_layout(page_layout_);
    return Work();
  }
  if (request.has_ping()) {
    call.result().set_workload_running(workload_.HasProcesses());
    return Work();
  }
  // Some thread must be left to take the next call.
  if (const Status added = idle_threads_ > 1 ? OkStatus() : AddThread(); !added.ok()) {
    return Error(api::NO_CAPACITY, ToStd(added.message()));
  }
  if (IsFileCall(request)) {
    return [&, defaults = defaults_] { return ServeFileCall(request, *defaults, call); };
  }
  switch (request.call_case()) {
    case v1::Request::kSync:
      Identity::AdvanceClock({request.sync().now().seconds(), request.sync().now().nanos()});
      return [this] { return disk_.Sync(); };
    case v1::Request::kFreeze: {
      ASSIGN_OR_RETURN(const uint64_t freeze_id, workload_.Freeze());
      return [this, freeze_id, &call] { return ServeFreeze(freeze_id, call); };
    }
    case v1::Request::kRun: {
      const std::string& id = request.run().command_id();
      RETURN_IF_ERROR(commands_.Start(id, std::move(*request.mutable_run()->mutable_spec()),
                                      request.run().authority(), defaults_));
      return AdmitForCommand(id, [this, &id, &call](Command& command) {
        if (const std::optional<pid_t> pid = command.AwaitStart()) {
          v1::Reply reply;
          reply.set_pid(*pid);
          RETURN_IF_ERROR(call.Send(reply));
        }
        return Follow(id, command, 0, call);
      });
    }
    case v1::Request::kFollow:
      return AdmitForCommand(request.follow().command_id(), [&](Command& command) {
        return Follow(request.follow().command_id(), command, request.follow().offset(), call);
      });
    case v1::Request::kWriteInput:
      return AdmitForCommand(request.write_input().command_id(), [&](Command& command) {
        return command.WriteInput(request.write_input(), call);
      });
    case v1::Request::kResize:
      return AdmitForCommand(request.resize().command_id(), [&](Command& command) {
        return command.Resize(request.resize().size(), call);
      });
    case v1::Request::kSignal:
      return AdmitForCommand(request.signal().command_id(), [&](Command& command) {
        return command.Signal(request.signal().signal(), call);
      });
    case v1::Request::kConnect:
      return [&] { return ServeConnect(request.connect(), call); };
    case v1::Request::kGrowDisk:
      return [&] { return AwaitAndGrowRootDisk(request.grow_disk().size_bytes()); };
    case v1::Request::kStart:
      return [&, defaults = defaults_] {
        return commands_.StartImage(*defaults, FromProto(request.start().timeout()), call);
      };
    default:
      return Error(api::INVALID_REQUEST,
                   "the guest's agent is too old for this call; resume the session with --cold");
  }
}

StatusOr<Dispatcher::Work> Dispatcher::AdmitForCommand(const std::string& id,
                                                       std::function<Status(Command&)> work) {
  ASSIGN_OR_RETURN(std::shared_ptr<Command> command, commands_.Find(id));
  // The call is finished before this is destroyed, so the command outlives the call's listener.
  return [command = std::move(command), work = std::move(work)] { return work(*command); };
}

Status Dispatcher::Activate(const v1::Activate& request) {
  RETURN_IF_ERROR(Identity::SetClock({request.now().seconds(), request.now().nanos()}));
  RETURN_IF_ERROR(identity_.Reseed(request.entropy()));
  defaults_ = std::make_shared<api::ImageConfig>(request.defaults());
  commands_.KeepOnly(request.command_ids());
  return OkStatus();
}

// The rest of Activate follows its reply, while the daemon commits the session. Nobody can tell,
// since the workload is still frozen and the next call still waits for the lock.
void Dispatcher::FinishActivate(const v1::Activate& request) {
  // A workload that has damaged these files must not make its session impossible to resume.
  for (const Status& renewed :
       {identity_.SetHostName(request.host_name()), identity_.SetSession(request.session_id())}) {
    if (!renewed.ok()) Warn(renewed);
  }
  // Every command would hang.
  if (const Status thawed = workload_.ThawAll(); !thawed.ok()) Die(thawed);
}

Status Dispatcher::ServeFreeze(uint64_t freeze_id, Call& call) {
  workload_.AwaitFrozen();
  Status status = call.Send(v1::Reply());
  if (status.ok()) status = call.Receive().status();
  // This is a restored copy. It stays frozen until Activate.
  if (absl::IsUnavailable(status)) return status;
  RETURN_IF_ERROR(workload_.Thaw(freeze_id));
  return status;
}

Status Dispatcher::Follow(const std::string& id, Command& command, uint64_t offset,
                          ListenableCall& call) {
  RETURN_IF_ERROR(command.output().Follow(offset, call));
  commands_.Forget(id, command);
  return OkStatus();
}

}  // namespace

Status StartDispatcher(vmm::GuestChannel& channel, Workload& workload, Reaper& reaper) {
  const auto dispatcher = std::make_shared<Dispatcher>(channel, workload, reaper);
  for (int i = 0; i < kMaxIdleThreads; ++i) RETURN_IF_ERROR(dispatcher->AddThread());
  return OkStatus();
}

}  // namespace snapvm::guest
