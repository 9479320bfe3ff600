// Pulling sessions and snapshots: finding what a ref means in a bucket, and the order of the work.

#include <charconv>
#include <deque>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "audit/bundle.h"
#include "server/access/ceiling.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/database.h"
#include "server/records/tables.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/ledger.h"
#include "server/sharing/pulled_record.h"
#include "server/sharing/remotes.h"
#include "server/sharing/segments.h"
#include "server/sharing/transfers.h"

namespace snapvm::server {
namespace {

constexpr size_t kMinIdPrefixDigits = 4;
constexpr size_t kMaxNamedCandidates = 5;

struct Subject {
  records::SharedSession session;
  PulledRecord::Options options;
};

Status Ambiguous(const std::string& ref, std::vector<std::string> ids) {
  const size_t count = ids.size();
  ids.resize(std::min(count, kMaxNamedCandidates));
  return Error(v1::REF_AMBIGUOUS, Cat(Quoted(ref), " stands for ", count, " things in the bucket; ",
                                      "give an id, such as ", Printable(absl::StrJoin(ids, ", "))));
}

// Of several of one name: the one that has it here, or else the one that can be resumed.
StatusOr<std::optional<records::SharedSession>> FindSharedSession(const snapshot::Catalog& catalog,
                                                                  const Ledger& ledger,
                                                                  const std::string& name) {
  ASSIGN_OR_RETURN(const auto here, catalog.Find(snapshot::kSessionNames, name));
  for (const std::string& id : {name, here ? here->id() : name}) {
    ASSIGN_OR_RETURN(auto found, ledger.Find(kSharedSessions, id));
    if (found) return found;
  }
  std::vector<std::string> live;
  std::vector<std::string> others;
  RETURN_IF_ERROR(ledger.Scan(kSharedSessions, "", [&](std::string_view id, const auto& shared) {
    const v1::RemoteItem& item = shared.item();
    if (item.name() == name)
      (item.kind() == v1::RemoteItem::RECORD ? others : live).emplace_back(id);
    return true;
  }));
  const std::vector<std::string>& ids = live.empty() ? others : live;
  if (ids.size() > 1) return Ambiguous(name, ids);
  if (ids.empty()) return std::nullopt;
  return ledger.Find(kSharedSessions, ids[0]);
}

StatusOr<std::optional<records::SharedSnapshot>> FindSharedSnapshot(const Ledger& ledger,
                                                                    const std::string& ref) {
  ASSIGN_OR_RETURN(const auto link, ledger.Find(kSharedNames, ref));
  ASSIGN_OR_RETURN(auto named, ledger.Find(kSharedSnapshots, link ? link->id() : ""));
  if (named && std::ranges::count(named->names(), ref) > 0) return named;
  if (ref.size() < kMinIdPrefixDigits) return std::nullopt;
  const std::string digits = absl::AsciiStrToLower(ref);
  ASSIGN_OR_RETURN(auto exact, ledger.Find(kSharedSnapshots, digits));
  if (exact) return exact;
  std::vector<std::string> ids;
  RETURN_IF_ERROR(ledger.Scan(kSharedSnapshots, digits, [&](std::string_view, const auto& shared) {
    ids.push_back(shared.id());
    return true;
  }));
  if (ids.size() > 1) return Ambiguous(ref, ids);
  if (ids.empty()) return std::nullopt;
  return ledger.Find(kSharedSnapshots, ids[0]);
}

Status NotInBucket(const RemoteHandle& handle, v1::ErrorReason reason, std::string_view what) {
  return Error(reason, Cat("the remote ", Quoted(handle.remote->name), " has no ", what,
                           "; 'snapctl remote ls ", handle.remote->name, "' lists what it has"));
}

StatusOr<Subject> ResolveInBucket(const snapshot::Catalog& catalog, const RemoteHandle& handle,
                                  const std::string& ref) {
  const size_t at = ref.find('@');
  Subject subject;
  if (at != std::string::npos) {
    const char* end = ref.data() + ref.size();
    const auto [rest, error] =
        std::from_chars(ref.data() + at + 1, end, subject.options.step.emplace());
    if (error != std::errc() || rest != end) {
      return Error(v1::INVALID_REQUEST,
                   Cat(Quoted(ref), " is not a ref; a step's number follows the @, as in work@3"));
    }
  }
  ASSIGN_OR_RETURN(auto session, FindSharedSession(catalog, handle.ledger(), ref.substr(0, at)));
  subject.options.whole = session && at == std::string::npos;
  if (!session && at == std::string::npos) {
    ASSIGN_OR_RETURN(const auto snapshot, FindSharedSnapshot(handle.ledger(), ref));
    if (snapshot) {
      subject.options.snapshot = snapshot->id();
      ASSIGN_OR_RETURN(session, handle.ledger().Find(kSharedSessions, snapshot->session_id()));
    }
  }
  if (!session) {
    return NotInBucket(handle, v1::SESSION_NOT_FOUND, Cat("session or snapshot ", Quoted(ref)));
  }
  subject.session = *std::move(session);
  return subject;
}

// Its parent in the bucket, if the store lacks some of that up to the fork.
StatusOr<std::optional<Subject>> ParentToPull(const snapshot::Catalog& catalog,
                                              const Ledger& ledger, const audit::History& fork) {
  const uint64_t entries = fork.parent_head().sequence;
  ASSIGN_OR_RETURN(const auto ours, catalog.Find(snapshot::kSessions, fork.parent_id()));
  ASSIGN_OR_RETURN(auto theirs, ledger.Find(kSharedSessions, fork.parent_id()));
  if (entries <= (ours ? ours->last_event() : 0) || !theirs || EntriesOf(*theirs) < entries) {
    return std::nullopt;
  }
  return Subject{*std::move(theirs), {.entries = entries}};
}

Status CheckHasSnapshot(Database& db, const RemoteHandle& handle, const PulledRecord& record,
                        const std::string& ref) {
  const auto& covered = record.history().snapshots();
  const auto found = covered.find(record.snapshot());
  ASSIGN_OR_RETURN(const auto theirs, handle.ledger().Find(kSharedSnapshots, record.snapshot()));
  ASSIGN_OR_RETURN(const auto ours, db.catalog().Find(snapshot::kSnapshots, record.snapshot()));
  if (found != covered.end() && (ours || (theirs && !found->second.removed))) return OkStatus();
  return NotInBucket(handle, v1::SNAPSHOT_NOT_FOUND, Cat("snapshot ", Quoted(ref)));
}

StatusOr<v1::Transfer> PullRef(Database& db, SessionRegistry& sessions,
                               const PolicyCeilings& ceilings, const Caller& caller,
                               const RemoteHandle& handle, const v1::PullRequest& request) {
  ASSIGN_OR_RETURN(audit::Verifier verifier, audit::Verifier::Create(request.trust()));
  // Imports take this too, before they lock several records.
  const std::optional<Lease> lock = db.locks().LockExclusive({LockKind::kImport}, After(kMaxWait));
  if (!lock) return Error(v1::SESSION_BUSY, "another pull or an import is under way; try again");
  ASSIGN_OR_RETURN(const Subject subject, ResolveInBucket(db.catalog(), handle, request.ref()));
  v1::Transfer result;
  *result.mutable_item() = subject.session.item();
  verifier.SetSubject(result.item().id());

  handle.transfer->SetStage("Fetching the record");
  std::deque<PulledRecord> line;
  std::set<std::string> seen;
  std::optional<Subject> next = subject;
  next->options.read_only = request.read_only();
  next->options.repair = request.repair();
  while (next && line.size() < audit::kMaxBundleSessions &&
         seen.insert(next->session.item().id()).second) {
    const Status status =
        line.emplace_back(db, sessions, ceilings, handle, next->session, next->options)
            .Verify(verifier);
    if (line.size() > 1 && ReasonOf(status) == v1::SESSION_ELSEWHERE) {
      line.pop_back();  // The fork is of a copy that had diverged, and comes without its past.
      break;
    }
    RETURN_IF_ERROR(status);
    ASSIGN_OR_RETURN(next, ParentToPull(db.catalog(), handle.ledger(), line.back().history()));
  }
  if (!subject.options.whole) {
    RETURN_IF_ERROR(CheckHasSnapshot(db, handle, line[0], request.ref()));
    result.set_snapshot(line[0].snapshot());
  }
  for (PulledRecord& record : line) RETURN_IF_ERROR(record.Plan(caller));
  // The oldest first, so that a crash leaves no fork without its past.
  for (; !line.empty(); line.pop_back()) RETURN_IF_ERROR(line.back().Commit(caller, result));
  return result;
}

}  // namespace

StatusOr<v1::Transfer> Pull(Database& db, SessionRegistry& sessions, const PolicyCeilings& ceilings,
                            Remotes& remotes, ArrivalFetcher& fetcher, const Caller& caller,
                            const v1::PullRequest& request, const storage::Progress& progress) {
  const std::string& what = request.has_image() ? request.image() : request.ref();
  RETURN_IF_ERROR(CheckSubject(what));
  if (request.has_image() && request.trust().ByteSizeLong() > 0) {
    return Error(v1::INVALID_REQUEST,
                 "an image has no signed record to check a key or a head with");
  }
  ASSIGN_OR_RETURN(const RemoteHandle handle, BeginTransfer(remotes, request.remote(), progress));
  StatusOr<v1::Transfer> result = request.has_image()
                                      ? PullImage(db, caller, handle, what, request.repair())
                                      : PullRef(db, sessions, ceilings, caller, handle, request);
  if (result.ok() && request.wait()) {
    RETURN_IF_ERROR(Annotate(fetcher.FetchAll(handle), "the record is here, but not all pages"));
  } else if (handle.remote->arriving > 0) {
    fetcher.FetchInBackground(handle.remote);
  }
  if (result.ok()) Summarise(handle, *result);
  return result;
}

}  // namespace snapvm::server
