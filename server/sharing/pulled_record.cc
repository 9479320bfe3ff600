#include "server/sharing/pulled_record.h"

#include "audit/finding.h"
#include "server/access/tokens.h"
#include "server/core/validation.h"
#include "server/records/chain.h"
#include "server/records/import_limits.h"
#include "server/records/names.h"
#include "server/records/roots.h"
#include "server/records/snapshots.h"
#include "server/records/stored_records.h"
#include "server/records/tables.h"
#include "server/session/session.h"
#include "server/sharing/segments.h"
#include "server/sharing/transfers.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

// They are committed at once, and so are in memory at once.
constexpr uint64_t kMaxPulledEntryBytes = 256 * kMiB;
constexpr size_t kVolumesPerArrival = 1000;
constexpr int kMaxSkippedNames = 100;
constexpr char kReadOnlyAdvice[] =
    "; with --read-only it comes as a copy that can be read and forked";

Status OtherHistory(const std::string& name) {
  return Error(v1::SESSION_ELSEWHERE,
               Cat("session ", Quoted(name), " has gone on in the bucket without this daemon, as ",
                   "after a backup is restored; fork it to keep this copy's work, then remove and ",
                   "purge it, and pull again"));
}

// A finding has no reason of its own, and admission has a bundle's.
Status ExplainFinding(const Status& status) {
  if (!audit::FindingOf(status) && ReasonOf(status) != v1::BUNDLE_INVALID) return status;
  return Error(v1::REMOTE_DAMAGED, Cat("the record does not verify: ", status.message()));
}

}  // namespace

Status PulledRecord::Verify(audit::Verifier& verifier) {
  const uint64_t there = EntriesOf(theirs_);
  if (!audit::IsId(id()) || there == 0) return storage::BucketDamaged("its ledger", "is malformed");
  ASSIGN_OR_RETURN(leases_.emplace_back(), LockRecord(db_, id()));
  std::optional<StoredRecords> stored(std::in_place, db_.store());
  ASSIGN_OR_RETURN(ours_, stored->Find(snapshot::kSessions, id()));
  const uint64_t here = entries_here();
  uint64_t last = options_.entries == 0 ? there : options_.entries;
  if (ours_ && last > here && !IsImported(*ours_)) {
    if (!released_here()) return OtherHistory(ours_->info().name());
    last = there;
    options_.whole = true;
  }
  const auto read = [&](const std::function<Status(records::StoredEntry)>& take) {
    if (ours_) RETURN_IF_ERROR(stored->Whole(id(), here).read(take));
    stored.reset();  // No collection should wait for a network.
    return FetchEntries(handle_, id(), here + 1, last, take);
  };
  StatusOr<audit::History> history =
      verifier.CheckRecord({.id = id(), .entries = std::max(here, last), .read = read},
                           [this](const audit::SealedEntry& sealed) { return Take(sealed); });
  const std::optional<v1::Finding> finding = audit::FindingOf(history.status());
  if (finding && finding->kind() == v1::Finding::REWRITTEN &&
      ((finding->sequence() == here && last > here) || finding->sequence() == options_.entries)) {
    return OtherHistory(theirs_.item().name());
  }
  RETURN_IF_ERROR(ExplainFinding(history.status()));
  history_ = *std::move(history);
  return OkStatus();
}

Status PulledRecord::Take(const audit::SealedEntry& sealed) {
  const v1::Event& event = sealed.event;
  if (sealed.head.sequence == EntriesOf(theirs_) &&
      sealed.head.ToString() != theirs_.item().record_head()) {
    if (sealed.head.sequence <= entries_here()) return OtherHistory(ours_->info().name());
    return audit::FindingError(v1::Finding::REWRITTEN, "it is not the head that the ledger has");
  }
  for (const records::Snapshot& snapshot : sealed.entry.snapshots()) {
    covered_.try_emplace(snapshot.info().id(), snapshot);
  }
  if (event.kind() == v1::Event::POLICY_SET) policy_ = event.policy();
  if (event.has_step() && event.step().number() == options_.step) {
    options_.snapshot = event.step().snapshot();
  }
  const bool known = sealed.head.sequence <= entries_here();
  if (!known || (options_.repair && sealed.head.sequence <= EntriesOf(theirs_))) {
    for (const auto& volume : RootsOfEntry(sealed.entry).volumes) step_roots_.Add(volume);
  }
  if (step_roots_.volumes.size() >= kVolumesPerArrival) {
    arrivals_.Add(transaction_, std::exchange(step_roots_, {}), Arrivals::Rank::kLater);
  }
  if (known) return handle_.transfer->Tick();

  RETURN_IF_ERROR(CheckAdmissible(sealed));
  new_bytes_ += sealed.stored.ByteSizeLong();
  if (new_bytes_ > kMaxPulledEntryBytes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("the record has more than the limit of ",
                                         FormatSize(kMaxPulledEntryBytes), " of new entries"));
  }
  PutEntry(transaction_, sealed);
  return handle_.transfer->Tick();
}

Status PulledRecord::Plan(const Caller& caller) {
  if (owned_here() && !options_.repair) return OkStatus();
  next_ = history_.Session();
  RETURN_IF_ERROR(PlanSnapshots());
  if (!step_roots_.volumes.empty()) {
    arrivals_.Add(transaction_, step_roots_, Arrivals::Rank::kLater);
  }
  const uint64_t entries = history_.head().sequence;
  const bool grows = entries > entries_here();
  const bool live = next_.info().state() != v1::Session::REMOVED &&
                    (released_here() || (options_.whole && !options_.read_only &&
                                         theirs_.item().kind() != v1::RemoteItem::RECORD &&
                                         entries == EntriesOf(theirs_)));
  if (owned_here() || (ours_ && !grows && live == released_here())) {
    next_ = *ours_;
    return OkStatus();
  }
  v1::Session& info = *next_.mutable_info();
  info.clear_failure();
  info.clear_jail();
  RETURN_IF_ERROR(live ? PlanLive(caller) : PlanReadOnly());
  for (const auto& [snapshot_id, snapshot] : history_.snapshots()) {
    if (!snapshot.own && !snapshot.removed) AddReference(transaction_, id(), snapshot_id);
  }
  transaction_.Put(snapshot::kSessions, id(), next_);
  return OkStatus();
}

Status PulledRecord::PlanSnapshots() {
  const std::string first =
      options_.snapshot.empty() ? next_.info().head_snapshot() : options_.snapshot;
  std::multimap<uint64_t, std::string> by_age;
  for (const auto& [snapshot_id, snapshot] : history_.snapshots()) {
    if (snapshot.removed && snapshot.own && released_here())
      RETURN_IF_ERROR(FreeNames(snapshot_id));
    if (!snapshot.removed && (options_.whole || snapshot_id == options_.snapshot)) {
      by_age.emplace(snapshot.sequence, snapshot_id);
    }
  }
  for (auto each = by_age.rbegin(); each != by_age.rend(); ++each) {
    const std::string& snapshot_id = each->second;
    ASSIGN_OR_RETURN(
        const bool present,
        PlanSnapshot(snapshot_id, history_.snapshots().at(snapshot_id).own,
                     snapshot_id == first ? Arrivals::Rank::kFirst : Arrivals::Rank::kLater));
    if (present) present_.insert(snapshot_id);
  }
  return OkStatus();
}

// Returns whether the store will have it.
StatusOr<bool> PulledRecord::PlanSnapshot(const std::string& snapshot_id, bool own,
                                          Arrivals::Rank rank) {
  ASSIGN_OR_RETURN(const auto shared, handle_.ledger().Find(kSharedSnapshots, snapshot_id));
  records::Snapshot record = covered_.at(snapshot_id);
  StatusOr<LockedSnapshot> here = LockSnapshot(db_, snapshot_id);
  if (here.ok()) {
    if (audit::Canonical(audit::ImmutableFields(here->record)) != audit::Canonical(record)) {
      return storage::BucketDamaged(Cat("snapshot ", snapshot_id), "differs from the one here");
    }
    record = std::move(here->record);
    leases_.push_back(std::move(here->lock));
    if (shared && options_.repair) arrivals_.Add(transaction_, snapshot::RootsOf(record), rank);
  } else {
    if (ReasonOf(here.status()) != v1::SNAPSHOT_NOT_FOUND) return here.status();
    if (!shared || owned_here()) return false;
    arrivals_.Add(transaction_, snapshot::RootsOf(record), rank);
    ++new_snapshots_;
  }
  v1::Snapshot& info = *record.mutable_info();
  bool changed = !here.ok();
  if (shared && own && shared->kept() && !owned_here()) {
    changed |= !info.kept();
    info.set_kept(true);
    for (const std::string& name : shared->names()) {
      if (std::ranges::count(info.names(), name) > 0) continue;
      StatusOr<Lease> reserved =
          freed_names_.erase(name) > 0 ? Lease() : ReserveName(db_, "snapshot", name);
      if (!reserved.ok()) {
        skipped_names_.push_back(Printable(name, kMaxNameBytes));
        continue;
      }
      leases_.push_back(*std::move(reserved));
      info.add_names(name);
      changed = true;
    }
  }
  if (changed) snapshot::PutSnapshot(transaction_, record);
  return true;
}

// Its owner has removed it. Here it stays, for whatever stands on it, until it expires.
Status PulledRecord::FreeNames(const std::string& snapshot_id) {
  StatusOr<LockedSnapshot> here = LockSnapshot(db_, snapshot_id);
  if (ReasonOf(here.status()) == v1::SNAPSHOT_NOT_FOUND) return OkStatus();
  RETURN_IF_ERROR(here.status());
  v1::Snapshot& info = *here->record.mutable_info();
  if (!info.kept()) return OkStatus();
  freed_names_.insert(info.names().begin(), info.names().end());
  snapshot::EraseSnapshot(transaction_, info);
  snapshot::PutSnapshot(transaction_, audit::ImmutableFields(here->record));
  leases_.push_back(std::move(here->lock));
  return OkStatus();
}

// The record says which policy is in force, so that cannot be narrowed on the way in. And a token
// that was made later would get the session, whatever its ceiling.
Status PulledRecord::CheckOwner(const Caller& caller) const {
  const std::string& owner = next_.info().owner();
  const char* way_out = released_here() ? "" : kReadOnlyAdvice;
  ASSIGN_OR_RETURN(const auto token, db_.catalog().Find(kTokens, owner));
  if (!token && !IsBuiltInCaller(owner)) {
    return Error(v1::TOKEN_NOT_FOUND, Cat("the session belongs to the token ", Quoted(owner),
                                          ", which must first be made here", way_out));
  }
  const v1::Policy policy = policy_.value_or(v1::Policy());
  const auto permitted = ceilings_.Permit(caller, owner, policy, nullptr);
  if (!permitted.ok())
    return Error(v1::POLICY_TOO_WIDE, Cat(permitted.status().message(), way_out));
  if (audit::Canonical(*permitted) == audit::Canonical(policy)) return OkStatus();
  return Error(v1::POLICY_TOO_WIDE, Cat("its policy lacks the restrictions that the token ",
                                        Quoted(owner), " has here", way_out));
}

Status PulledRecord::PlanLive(const Caller& caller) {
  v1::Session& info = *next_.mutable_info();
  const auto present = [this](const std::string& each) { return present_.contains(each); };
  RETURN_IF_ERROR(ExplainFinding(history_.CheckOwnSnapshots(present)));
  if (!present(info.head_snapshot())) {
    return storage::BucketDamaged("its ledger", "lacks the session's latest snapshot");
  }
  if (!released_here()) {
    StatusOr<Lease> name = ReserveName(db_, "session", info.name());
    if (ReasonOf(name.status()) == v1::NAME_IN_USE) {
      return Error(v1::NAME_IN_USE,
                   Cat("the name ", Quoted(info.name()), " is taken here", kReadOnlyAdvice));
    }
    ASSIGN_OR_RETURN(leases_.emplace_back(), std::move(name));
    RETURN_IF_ERROR(ours_ ? UnindexArchived(db_.catalog(), transaction_, ours_->info())
                          : CheckNotBeingErased(db_.catalog(), info));
    IndexLive(transaction_, info);
  }
  ErasePolicy(transaction_, id());
  RETURN_IF_ERROR(CheckOwner(caller));
  if (policy_) transaction_.Put(kPolicies, id(), *policy_);
  info.set_state(v1::Session::PAUSED);
  info.set_pause_reason(v1::Session::REQUESTED);
  info.set_bucket_id(released_here() && theirs_.item().kind() == v1::RemoteItem::RECORD
                         ? ours_->info().bucket_id()
                         : handle_.ledger().bucket_id());
  info.set_released(true);
  return OkStatus();
}

Status PulledRecord::PlanReadOnly() {
  if (released_here()) return MakeReadOnly(db_.catalog(), transaction_, next_);
  next_.mutable_info()->set_state(v1::Session::IMPORTED);
  next_.mutable_info()->clear_pause_reason();
  return ours_ ? OkStatus() : IndexImported(db_.catalog(), transaction_, next_.info(), {});
}

Status PulledRecord::Commit(const Caller& caller, v1::Transfer& result) {
  if (!transaction_.batch().empty()) {
    const std::string detail = Cat(history_.name(), " (session ", id(), ", head ",
                                   history_.head().ToString(), ") from ", handle_.remote->name);
    const auto commit = [&] {
      return arrivals_.Commit([&] {
        return db_.daemon_log().Commit(std::move(transaction_),
                                       TransferEvent(v1::Event::PULLED, caller, detail));
      });
    };
    std::shared_ptr<Session> session;
    if (ours_ && !owned_here()) {
      ASSIGN_OR_RETURN(session, sessions_.Find(Caller().Needing(Need::kRead), id()));
    }
    RETURN_IF_ERROR(session != nullptr ? session->sharing().Replace(*ours_, next_, commit)
                                       : commit());
    result.set_entries(result.entries() + history_.head().sequence - entries_here());
    result.set_snapshots(result.snapshots() + new_snapshots_);
  }
  for (const std::string& name : skipped_names_) {
    if (result.skipped_names_size() < kMaxSkippedNames) result.add_skipped_names(name);
  }
  return OkStatus();
}

}  // namespace snapvm::server
