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
#include "server/access/listen_config.h"
#include "server/access/tokens.h"
#include "server/core/lease.h"
#include "server/daemon/daemon.h"
#include "server/daemon/exporter.h"
#include "server/daemon/home_lock.h"
#include "server/daemon/host_checks.h"
#include "server/daemon/options.h"
#include "server/helper/process.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/listener.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"

namespace snapvm::server {
namespace {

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

// A port that nobody could use is a mistake, and better found now.
Status AdmitOperator(const ListenConfig& listen, Tokens& tokens) {
  if (!listen.operator_secret.empty()) tokens.SetOperatorSecret(listen.operator_secret);
  if (!listen.tcp) return OkStatus();
  ASSIGN_OR_RETURN(const bool any, tokens.AnyInForce());
  if (any) return OkStatus();
  return absl::FailedPreconditionError(
      "--listen needs a token, and none is in force; give --admin-token-file, or first start "
      "without --listen and run 'snapctl token create'");
}

rpc::Services MakeServices(rpc::Gate& gate, Daemon& daemon, const v1::Daemon& report) {
  Database& db = daemon.db;
  SessionRegistry& sessions = daemon.sessions;
  return {rpc::MakeDaemonService(gate, db, sessions, report),
          rpc::MakeApprovalService(gate, daemon.approval_api),
          rpc::MakeAuditService(gate, db, sessions, daemon.helpers),
          rpc::MakeCommandService(gate, daemon.command_api, daemon.input_api),
          rpc::MakeDiskService(gate, daemon.disk_api),
          rpc::MakeFileService(gate, daemon.file_api),
          rpc::MakeHoldService(gate, db, sessions),
          rpc::MakeImageService(gate, daemon.image_api, daemon.builds),
          rpc::MakeInspectionService(gate, daemon.copies),
          rpc::MakeLeaseService(gate, daemon.lease_api),
          rpc::MakePolicyService(gate, daemon.policy_api),
          rpc::MakePortService(gate, sessions),
          rpc::MakeRemoteService(gate, db, daemon.requests, sessions, daemon.ceilings,
                                 daemon.remotes, daemon.fetcher),
          rpc::MakeReplayService(gate, sessions, daemon.replay),
          rpc::MakeSecretService(gate, daemon.vault),
          rpc::MakeSessionService(gate, daemon.factory, daemon.session_api, daemon.restore_api,
                                  daemon.history_api),
          rpc::MakeSnapshotService(gate, daemon.snapshot_api),
          rpc::MakeStoreService(gate, db, daemon.collector, daemon.vault, daemon.tls),
          rpc::MakeTokenService(gate, daemon.tokens, daemon.token_api),
          rpc::MakeTranscriptService(gate, db, sessions)};
}

Status Serve(Options& options) {
  const sigset_t stop_signals = PrepareProcess();
  v1::Daemon report = CheckHost(options);
  const ListenConfig listen = CheckListenOptions(options.listen, report);
  RETURN_IF_ERROR(FirstFailure(report));

  ASSIGN_OR_RETURN(const std::string home, ResolveHome(options.home));
  ASSIGN_OR_RETURN(const Fd lock, LockHome(home));
  Daemon::Host host;
  ASSIGN_OR_RETURN(host.vmm, vmm::OpenQemu(options.vmm));
  ASSIGN_OR_RETURN(host.helpers,
                   HelperLauncher::Open(options.vmm.jail, options.vmm.helper_directory));
  *report.mutable_platform() = host.vmm->platform();
  ASSIGN_OR_RETURN(const std::unique_ptr<Daemon> daemon,
                   Daemon::Open(home, options, std::move(host)));
  RETURN_IF_ERROR(AdmitOperator(listen, daemon->tokens));

  ASSIGN_OR_RETURN(const Lease metrics,
                   options.metrics ? ServeMetrics(*options.metrics, daemon->metrics, daemon->db,
                                                  daemon->sessions, daemon->approvals)
                                   : Lease());
  RETURN_IF_ERROR(daemon->StartBackgroundWork());
  rpc::Gate gate(daemon->scoped_tokens, daemon->shares.calls, daemon->metrics, daemon->shutdown);
  ASSIGN_OR_RETURN(const auto listener, rpc::Listener::Start(home, listen, daemon->shares, gate,
                                                             MakeServices(gate, *daemon, report)));
  daemon->StartTransfers();
  for (const v1::HostCheck& check : report.checks()) {
    if (check.result() == v1::HostCheck::WARNING) Log(LogLevel::kWarning, check.detail());
  }
  Log(LogLevel::kInfo, "snapvmd ", Version(), " is ready in ", home);
  if (const Status told = ReportReady(); !told.ok()) Log(LogLevel::kWarning, told.message());
  int signal = 0;
  sigwait(&stop_signals, &signal);
  Log(LogLevel::kInfo, "pausing every session, and stopping");
  listener->ReportStopping();
  return daemon->Shutdown();
}

int Check(Options& options) {
  v1::Daemon report = CheckHost(options);
  CheckListenOptions(options.listen, report);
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
