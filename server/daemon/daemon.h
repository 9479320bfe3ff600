// One daemon's parts, joined together. This is the only place that knows them all.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/access/ceiling.h"
#include "server/access/quotas.h"
#include "server/access/requests.h"
#include "server/access/scoped_tokens.h"
#include "server/access/stored_bytes.h"
#include "server/access/tokens.h"
#include "server/access/vault.h"
#include "server/api/approvals.h"
#include "server/api/command_lookup.h"
#include "server/api/commands.h"
#include "server/api/create.h"
#include "server/api/dockerfile_builds.h"
#include "server/api/files.h"
#include "server/api/history.h"
#include "server/api/images.h"
#include "server/api/input.h"
#include "server/api/leases.h"
#include "server/api/policies.h"
#include "server/api/restore_files.h"
#include "server/api/sessions.h"
#include "server/api/snapshots.h"
#include "server/api/throw_away_copy.h"
#include "server/api/tokens.h"
#include "server/core/lease.h"
#include "server/core/metrics.h"
#include "server/core/shares.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/daemon/options.h"
#include "server/disk/reader_pool.h"
#include "server/disk/readers.h"
#include "server/evidence/disks.h"
#include "server/helper/process.h"
#include "server/machine/capacity.h"
#include "server/machine/launcher.h"
#include "server/net/egress.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "server/replay/deps.h"
#include "server/session/approvals.h"
#include "server/session/lifetimes.h"
#include "server/session/purge.h"
#include "server/session/record_writer.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/background.h"
#include "server/sharing/bucket_ownership.h"
#include "server/sharing/remotes.h"
#include "server/upkeep/collection.h"

namespace snapvm::server {

// It has all but the listeners, so tests run it in their own process. Each part is declared after
// those that it uses. Destruction waits for every guest to end: see Shutdown.
class Daemon {
 public:
  // What stands for the host.
  struct Host {
    std::unique_ptr<vmm::Vmm> vmm;
    std::shared_ptr<HelperLauncher> helpers;
    // For tests that make I/O fail. Null: the host's.
    std::shared_ptr<rocksdb::FileSystem> file_system;
    Remotes::BucketOpener open_bucket = storage::OpenS3;
  };

  // The caller has locked `home`.
  static StatusOr<std::unique_ptr<Daemon>> Open(const std::string& home, const Options& options,
                                                Host host);
  ~Daemon();

  // Before the first call is served: starts purging, expiry, garbage collection and the watch on
  // memory.
  Status StartBackgroundWork();

  // Once nothing can keep the daemon from serving: starts automatic pushes and fetches.
  void StartTransfers();

  // Pauses every session, and pushes those that push themselves. One that cannot be paused is
  // ended, and the error says so.
  Status Shutdown();

 private:
  // The parts that can fail to open.
  struct Opened {
    std::unique_ptr<Database> db;
    std::unique_ptr<Remotes> remotes;
    std::unique_ptr<Vault> vault;
    std::shared_ptr<const proxy::Tls> tls;
  };

  Daemon(const Options& options, Opened opened, Host host);

  const Options options_;
  const Opened opened_;
  const Host host_;  // After the store, whose pages its VMM reads.
  const v1::Jail jail_;

 public:
  Database& db = *opened_.db;
  Remotes& remotes = *opened_.remotes;
  Vault& vault = *opened_.vault;
  const proxy::Tls& tls = *opened_.tls;
  HelperLauncher& helpers = *host_.helpers;

  ShutdownFlag shutdown;
  Threads threads;
  Metrics metrics;
  Shares shares;
  Egress egress{options_.egress, &shares};
  Capacity capacity{options_.max_running, options_.guest_memory_bytes,
                    options_.min_free_memory_bytes};
  GuestLauncher launcher{
      db.volumes(),
      *host_.vmm,
      capacity,
      shares,
      threads,
      shutdown,
      {db.scratch_directory(), options_.hang_timeout, options_.output_cap_bytes}};
  DiskReaders disk_readers{db.volumes(), host_.helpers, ReaderLimits()};

  Tokens tokens{db, options_.max_store_bytes};
  ScopedTokens scoped_tokens{db, tokens, vault};
  Quotas quotas{db.catalog()};
  StoredBytes stored_bytes{db, tokens, shutdown};
  PolicyCeilings ceilings{tokens, vault};
  Requests requests{db, stored_bytes};

  BucketOwnership ownership{remotes, shutdown};
  RecordWriter writer{db.catalog(), tokens, stored_bytes, metrics};
  Approvals approvals{threads, shares.threads, shutdown};
  SessionRegistry sessions{{db, writer, launcher, tokens, quotas, stored_bytes, ceilings, vault,
                            approvals, egress, tls, ownership, metrics, threads, shutdown, jail_}};
  Purger purger{db, sessions, stored_bytes, shutdown};
  Lifetimes lifetimes{db, sessions, shutdown, options_.lease_grace};

  SessionFactory factory{db,       requests, sessions,     launcher,  tokens,
                         ceilings, quotas,   stored_bytes, ownership, lifetimes};
  LeaseApi lease_api{sessions, lifetimes, shutdown};
  SessionApi session_api{db, requests, sessions, purger, ownership};
  RestoreApi restore_api{db, requests, sessions, disk_readers};
  HistoryApi history_api{db, sessions, shutdown};
  CommandLookup command_lookup{db, options_.output_cap_bytes};
  CommandApi command_api{
      db, requests, sessions, command_lookup, shares.threads, tls, options_.output_cap_bytes};
  InputApi input_api{requests, sessions, command_lookup};
  FileApi file_api{db.volumes(), requests, sessions, options_.output_cap_bytes};
  SnapshotApi snapshot_api{db, requests, sessions, purger};
  ImageApi image_api{db, requests, sessions, helpers, stored_bytes};
  DockerfileBuilds builds{db,      requests,    sessions, lifetimes,
                          factory, command_api, file_api, image_api};
  PolicyApi policy_api{db, requests, sessions};
  ApprovalApi approval_api{sessions, approvals};
  TokenApi token_api{db, quotas, stored_bytes, sessions, scoped_tokens};
  ThrowAwayCopies copies{db, requests, sessions, quotas, purger};
  DiskApi disk_api{db, sessions, disk_readers};
  ReplayDeps replay{db, launcher, quotas, stored_bytes, egress, tls, vault, disk_readers, shutdown};
  ArrivalFetcher fetcher{db, remotes, threads, shutdown};
  BackgroundTransfers transfers{db, sessions, remotes, fetcher, shutdown};
  GarbageCollector collector;

 private:
  std::vector<Lease> background_work_;
  Lease background_transfers_;
};

}  // namespace snapvm::server
