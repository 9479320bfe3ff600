// One session's record on its way from a bucket into the store.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/verifier.h"
#include "server/access/ceiling.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/records/database.h"
#include "server/records/session_index.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

class PulledRecord {
 public:
  // What is asked of it. A record that can be resumed here gets all, whatever is asked.
  struct Options {
    uint64_t entries = 0;  // 0: all.
    // All its snapshots, or the one with this id, or that of this step, or none.
    bool whole = false;
    std::string snapshot;
    std::optional<uint64_t> step;
    bool read_only = false;
    bool repair = false;
  };

  PulledRecord(Database& db, SessionRegistry& sessions, const PolicyCeilings& ceilings,
               const RemoteHandle& handle, records::SharedSession theirs, Options options)
      : db_(db),
        sessions_(sessions),
        ceilings_(ceilings),
        handle_(handle),
        theirs_(std::move(theirs)),
        options_(std::move(options)),
        arrivals_(*handle.remote) {}

  // Fetches the entries that the store lacks, and checks the whole record. Changes nothing.
  // SESSION_ELSEWHERE if the bucket has another history than the store, or than a fork began from.
  Status Verify(audit::Verifier& verifier);

  // The rest is for use after that.
  const audit::History& history() const { return history_; }
  // The id of the snapshot that was asked for.
  const std::string& snapshot() const { return options_.snapshot; }

  // Takes the names that it needs, and finds all else that could refuse it. Changes nothing.
  Status Plan(const Caller& caller);

  // Adds to the counts in `result`.
  Status Commit(const Caller& caller, v1::Transfer& result);

 private:
  const std::string& id() const { return theirs_.item().id(); }
  uint64_t entries_here() const { return ours_ ? ours_->last_event() : 0; }
  bool released_here() const { return ours_ && ours_->info().released(); }
  // Then it has all the records that it should.
  bool owned_here() const { return ours_ && !IsForeign(ours_->info()); }

  Status Take(const audit::SealedEntry& sealed);
  Status PlanSnapshots();
  StatusOr<bool> PlanSnapshot(const std::string& snapshot_id, bool own, Arrivals::Rank rank);
  Status FreeNames(const std::string& snapshot_id);
  Status CheckOwner(const Caller& caller) const;
  Status PlanLive(const Caller& caller);
  Status PlanReadOnly();

  Database& db_;
  SessionRegistry& sessions_;
  const PolicyCeilings& ceilings_;
  const RemoteHandle& handle_;
  const records::SharedSession theirs_;
  Options options_;

  std::vector<Lease> leases_;
  std::optional<records::Session> ours_;
  audit::History history_;
  std::map<std::string, records::Snapshot> covered_;
  std::optional<v1::Policy> policy_;
  snapshot::Roots step_roots_;
  uint64_t new_bytes_ = 0;

  snapshot::Transaction transaction_;
  Arrivals arrivals_;
  records::Session next_;
  std::set<std::string> present_;  // The snapshots that were looked for, and will be here.
  std::set<std::string> freed_names_;
  uint64_t new_snapshots_ = 0;
  std::vector<std::string> skipped_names_;
};

}  // namespace snapvm::server
