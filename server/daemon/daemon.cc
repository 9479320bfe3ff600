#include "server/daemon/daemon.h"

#include <utility>

#include "proto/times.h"
#include "server/machine/hints.h"
#include "server/session/memory_watch.h"
#include "server/upkeep/removed.h"
#include "server/upkeep/request_ids.h"
#include "server/upkeep/schedule.h"

namespace snapvm::server {
namespace {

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

}  // namespace

StatusOr<std::unique_ptr<Daemon>> Daemon::Open(const std::string& home, const Options& options,
                                               Host host) {
  Opened opened;
  ASSIGN_OR_RETURN(opened.db, Database::Open(home, {.memory_bytes = options.store_memory_bytes,
                                                    .reserve_bytes = options.store_reserve_bytes,
                                                    .max_open_files = Shares().max_store_files,
                                                    .file_system = host.file_system}));
  ASSIGN_OR_RETURN(
      opened.remotes,
      Remotes::Open(*opened.db, {options.remote_timeout, options.host_name, host.open_bucket}));
  ASSIGN_OR_RETURN(opened.tls, proxy::Tls::Open(home, options.egress.trusted_files));
  ASSIGN_OR_RETURN(opened.vault, Vault::Open(*opened.db, home));
  LoadHints(opened.db->catalog(), *host.vmm);
  return std::unique_ptr<Daemon>(new Daemon(options, std::move(opened), std::move(host)));
}

Daemon::Daemon(const Options& options, Opened opened, Host host)
    : options_(options),
      opened_(std::move(opened)),
      host_(std::move(host)),
      jail_(DescribeJail(options.vmm.jail)),
      collector(db, sessions, purger, stored_bytes, RetentionOf(options)) {}

Daemon::~Daemon() {
  shutdown.Set();
  background_transfers_.Release();
  background_work_.clear();
  threads.AwaitAll();
}

Status Daemon::StartBackgroundWork() {
  ASSIGN_OR_RETURN(background_work_.emplace_back(),
                   StartPurging(db, sessions, purger, shutdown, options_.keep_removed));
  ASSIGN_OR_RETURN(background_work_.emplace_back(),
                   lifetimes.Start(options_.listen.listen.has_value()));
  background_work_.push_back(scoped_tokens.Start());
  background_work_.push_back(ExpireRequestIds(db, options_.keep_request_ids));
  background_work_.push_back(stored_bytes.StartCounting());
  background_work_.push_back(ScheduleCollections(db, collector, shutdown, options_.gc_interval));
  background_work_.push_back(WatchMemory(sessions, capacity, shutdown));
  return OkStatus();
}

void Daemon::StartTransfers() { background_transfers_ = transfers.Start(options_.push_interval); }

Status Daemon::Shutdown() {
  shutdown.Set();
  Status paused = sessions.Shutdown();
  SaveHints(db.catalog(), *host_.vmm);
  background_transfers_.Release();
  transfers.PushBeforeStopping();
  remotes.Stop();
  return paused;
}

}  // namespace snapvm::server
