// snapvmd: puts the parts together, serves until it is told to stop, and takes them apart.

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/json_util.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/home.h"
#include "base/parallel.h"
#include "base/process.h"
#include "base/readiness.h"
#include "proto/times.h"
#include "server/access/vault.h"
#include "server/daemon/exporter.h"
#include "server/daemon/home_lock.h"
#include "server/daemon/host_checks.h"
#include "server/daemon/options.h"
#include "server/disk/readers.h"
#include "server/helper/process.h"
#include "server/machine/hints.h"
#include "server/net/egress.h"
#include "server/proxy/tls.h"
#include "server/records/daemon_log.h"
#include "server/rpc/listener.h"
#include "server/session/approvals.h"
#include "server/session/memory_watch.h"
#include "server/session/registry.h"
#include "server/sharing/background.h"
#include "server/sharing/remotes.h"
#include "server/upkeep/removed.h"
#include "server/upkeep/request_ids.h"
#include "server/upkeep/schedule.h"

namespace snapvm::server {
namespace {

// The share of --store-memory that goes to decoded nodes and pages.
constexpr uint64_t kVolumeCacheShare = 4;

// Left to itself, glibc makes eight arenas for each core, and lets each keep twice the largest
// block that was ever freed. Calls come on ever new threads, so in time every arena does.
void BoundAllocator() {
  mallopt(M_ARENA_MAX, static_cast<int>(std::max<size_t>(CoreCount(), 2)));
  mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
  // More than a small snapshot takes, so that the next one does not fault its buffers in again.
  mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
}

// Before any thread starts, so that all of them inherit it.
sigset_t PrepareProcess() {
  BoundAllocator();
  umask(0077);  // The store holds guests' memory, and the socket gives control of them.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);
  // A guest can make Protobuf complain as often as it likes. We report what matters ourselves.
  google::protobuf::SetLogHandler(nullptr);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    // One that we were started to ignore, as by nohup, stays ignored.
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    if (signal != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&stop_signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  return stop_signals;
}

StatusOr<std::string> EmptyScratchDirectory(const std::string& home) {
  const std::string path = home + "/scratch";
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (!error) std::filesystem::create_directory(path, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(path)));
  return path;
}

v1::Jail DescribeJail(const vmm::jail::Options& options) {
  v1::Jail jail;
  for (const std::string& step : StepsInForce(options)) jail.add_in_force(step);
  for (const std::string& step : StepsWaived(options)) jail.add_waived(step);
  return jail;
}

v1::Retention RetentionOf(const Options& options) {
  v1::Retention retention;
  *retention.mutable_expire_after() = ToProto(options.expire_after);
  retention.set_max_snapshots(options.max_snapshots);
  retention.set_max_store_bytes(options.max_store_bytes);
  return retention;
}

// A port that nobody could use is a mistake, and better found now.
Status AdmitOperator(const Doors& doors, Tokens& tokens) {
  if (!doors.operator_secret.empty()) tokens.SetOperatorSecret(doors.operator_secret);
  if (!doors.tcp) return OkStatus();
  ASSIGN_OR_RETURN(const bool any, tokens.AnyInForce());
  if (any) return OkStatus();
  return absl::FailedPreconditionError(
      "--listen needs a token, and none is in force; give --admin-token-file, or first start "
      "without --listen and run 'snapctl token create'");
}

Status Serve(Options& options) {
  const sigset_t stop_signals = PrepareProcess();
  v1::Daemon daemon = CheckHost(options);
  const Doors doors = CheckDoors(options.doors, daemon);
  RETURN_IF_ERROR(FirstFailure(daemon));

  ASSIGN_OR_RETURN(const std::string home, ResolveHome(options.home));
  ASSIGN_OR_RETURN(const Fd lock, LockHome(home));
  const uint64_t volume_cache_bytes = options.store_memory_bytes / kVolumeCacheShare;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<storage::Store> store,
      storage::Store::Open({.directory = Cat(home, "/", kStoreFolder),
                            .memory_bytes = options.store_memory_bytes - volume_cache_bytes,
                            .reserve_bytes = storage::kReserveBytes,
                            .max_open_files = Shares().max_store_files}));
  ASSIGN_OR_RETURN(const std::string scratch, EmptyScratchDirectory(home));
  ASSIGN_OR_RETURN(const auto remotes,
                   Remotes::Open(*store, {options.remote_timeout, options.host_name}));
  snapshot::Volumes volumes(*store, volume_cache_bytes);
  snapshot::Catalog catalog(*store);
  ASSIGN_OR_RETURN(const std::unique_ptr<vmm::Vmm> vmm, vmm::OpenQemu(options.vmm));
  *daemon.mutable_platform() = vmm->platform();

  Context context{.volumes = volumes,
                  .catalog = catalog,
                  .vmm = *vmm,
                  .scratch_directory = scratch,
                  .hang_timeout = options.hang_timeout,
                  .output_cap_bytes = options.output_cap_bytes,
                  .store_memory_bytes = options.store_memory_bytes,
                  .capacity = Capacity(options.max_running, options.guest_memory_bytes,
                                       options.min_free_memory_bytes),
                  .jail = DescribeJail(options.vmm.jail),
                  .retention = RetentionOf(options),
                  .remotes = remotes.get()};
  RETURN_IF_ERROR(AdmitOperator(doors, context.tokens));
  ASSIGN_OR_RETURN(context.notary, OpenNotary(catalog, home));
  context.egress = std::make_shared<Egress>(options.egress, &context.shares);
  ASSIGN_OR_RETURN(context.tls, proxy::Tls::Open(home, options.egress.trusted_files));
  ASSIGN_OR_RETURN(context.secrets, Vault::Open(context, home));
  context.approvals = MakeApprovals(context);
  ASSIGN_OR_RETURN(context.helpers,
                   HelperLauncher::Open(options.vmm.jail, options.vmm.helper_directory));
  context.disk_readers = MakeDiskReaders(context);
  LoadHints(context);
  Sessions sessions(context);
  ASSIGN_OR_RETURN(const Lease purging, StartPurging(sessions, options.keep_removed));
  const Lease forgetting = ExpireRequestIds(context, options.keep_request_ids);
  const Lease counting = context.stored_bytes.StartCounting();
  const Lease collecting = ScheduleCollections(sessions, options.gc_interval);
  const Lease memory_watch = WatchMemory(sessions);
  ASSIGN_OR_RETURN(const Lease metrics,
                   options.metrics ? ServeMetrics(*options.metrics, sessions) : Lease());
  ASSIGN_OR_RETURN(const auto listener, rpc::Listener::Start(home, doors, sessions, daemon));
  Lease remote_chores = StartRemoteChores(sessions, options.push_interval);

  for (const v1::HostCheck& check : daemon.checks()) {
    if (check.result() == v1::HostCheck::WARNING) Log(LogLevel::kWarning, check.detail());
  }
  Log(LogLevel::kInfo, "snapvmd ", Version(), " is ready in ", home);
  if (const Status told = ReportReady(); !told.ok()) Log(LogLevel::kWarning, told.message());
  int signal = 0;
  sigwait(&stop_signals, &signal);
  Log(LogLevel::kInfo, "pausing every session, and stopping");
  listener->ReportStopping();
  Status paused = sessions.Shutdown();
  SaveHints(context);
  remote_chores.Release();
  PushBeforeStopping(sessions);
  remotes->Stop();
  return paused;
}

int Check(Options& options) {
  v1::Daemon report = CheckHost(options);
  CheckDoors(options.doors, report);
  std::string json;
  SNAPVM_CHECK(google::protobuf::util::MessageToJsonString(report, &json).ok());
  std::puts(json.c_str());
  return FirstFailure(report).ok() ? 0 : 1;
}

int Complain(const Status& status, int exit_code, const char* hint = "") {
  (void)std::fprintf(stderr, "snapvmd: %s%s\n", Printable(ToStd(status.message())).c_str(), hint);
  return exit_code;
}

int Main(int argc, char** argv) {
  StatusOr<Options> options = ParseOptions(argc, argv);
  if (!options.ok()) return Complain(options.status(), 2, "; see 'snapvmd --help'");
  SetLogLevel(options->log_level);
  SetLogFormat(options->log_format);
  switch (options->action) {
    case Options::Action::kHelp:
      return std::fputs(Usage().c_str(), stdout) < 0 ? 1 : 0;
    case Options::Action::kVersion:
      return std::puts(Cat("snapvmd ", Version()).c_str()) < 0 ? 1 : 0;
    case Options::Action::kCheck:
      return Check(*options);
    case Options::Action::kServe:
      break;
  }
  const Status status = Serve(*options);
  if (status.ok()) return 0;
  if (options->log_format == LogFormat::kText) return Complain(status, 1);
  Log(LogLevel::kError, status.message());
  return 1;
}

}  // namespace
}  // namespace snapvm::server

int main(int argc, char** argv) { return snapvm::server::Main(argc, argv); }
