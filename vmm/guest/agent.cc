#include "vmm/guest/agent.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <csignal>
#include <memory>

#include "base/units.h"
#include "vmm/channel/guest_channel.h"
#include "vmm/guest/boot.h"
#include "vmm/guest/dispatcher.h"
#include "vmm/guest/process.h"
#include "vmm/guest/system.h"
#include "vmm/guest/thrashing.h"
#include "vmm/guest/workload.h"

namespace snapvm::guest {
namespace {

// About nine times the whole workload's share of a busy CPU, for each thread.
constexpr int kNiceness = -10;

// The agent needs no locked memory, nor protection from the OOM killer or from signals: its program
// is in the initramfs, which cannot be paged out, and the kernel spares process 1.
Status PrepareProcess() {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGPIPE);
  // As Docker gives a container. Commands inherit it.
  constexpr rlimit kOpenFiles{1024 * 1024, 1024 * 1024};
  if (sigprocmask(SIG_BLOCK, &blocked, nullptr) != 0 ||
      setrlimit(RLIMIT_NOFILE, &kOpenFiles) != 0 || setpriority(PRIO_PROCESS, 0, kNiceness) != 0) {
    return ErrnoError("set up the agent's process");
  }
  // Too small for a huge page, which would make each thread cost 2 MiB.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kMiB);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  // One heap that is used again and again: fresh pages cost faults, and room in snapshots.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 3 * kMiB / 2);
  mallopt(M_TRIM_THRESHOLD, 3 * kMiB);
  return OkStatus();
}

Status BootAndServe() {
  RETURN_IF_ERROR(PrepareProcess());
  ASSIGN_OR_RETURN(Fd port, Boot());
  ASSIGN_OR_RETURN(const std::unique_ptr<Workload> workload, Workload::Create());
  Reaper reaper;
  const std::unique_ptr<vmm::GuestChannel> channel = vmm::GuestChannel::Start(std::move(port));
  // Threads may be using all of the above by now, so there is no way back from here.
  if (const Status started = StartDispatcher(*channel, *workload, reaper); !started.ok())
    Die(started);
  // A kernel without pressure stall information is only slower to kill.
  if (const Status watching = WatchForThrashing(*workload); !watching.ok()) Warn(watching);
  reaper.ReapForever();
}

}  // namespace

void RunAgent() { Die(BootAndServe()); }

}  // namespace snapvm::guest
