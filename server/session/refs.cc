#include "server/session/refs.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "proto/events.h"
#include "server/records/names.h"
#include "server/records/session_state.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

Status NoSuchRef(const std::string& ref) {
  return Error(v1::SNAPSHOT_NOT_FOUND, Cat("there is no session or snapshot ", Quoted(ref),
                                           "; 'snapctl ls' and 'snapctl snapshot ls' list them"));
}

// A session that takes snapshots only on request has steps that its latest snapshot lacks.
Status CheckCapturedBefore(const SessionRecord& record, const v1::Step& step,
                           const std::string& ref) {
  if (step.number() == 0) {
    return Error(v1::SNAPSHOT_NOT_FOUND,
                 Cat("nothing comes before step 0, as ", Quoted(ref), " asks"));
  }
  for (uint64_t number = step.number(); number-- > 1;) {
    ASSIGN_OR_RETURN(const v1::Step earlier, record.GetStep(number));
    if (earlier.snapshot_before() != step.snapshot_before()) break;
    if (!TouchesMachine(earlier)) continue;
    // A turn that has a snapshot of its own shares it with no earlier step.
    const bool uncaptured = earlier.snapshot().empty() && earlier.state() != v1::Step::RUNNING &&
                            earlier.state() != v1::Step::INTERRUPTED;
    if (!uncaptured && step.kind() != v1::Step::TURN) continue;
    return Error(v1::SNAPSHOT_NOT_FOUND,
                 Cat(Quoted(ref), " was not captured, and has no snapshot: the session took ",
                     "snapshots only on request"));
  }
  return OkStatus();
}

StatusOr<ResolvedRef> ResolveStep(Database& db, SessionRegistry& sessions, const Caller& caller,
                                  const std::string& ref, size_t at) {
  ResolvedRef resolved;
  const bool before = ref.ends_with('^');
  const char* end = ref.data() + ref.size() - (before ? 1 : 0);
  const auto [rest, error] = std::from_chars(ref.data() + at + 1, end, resolved.step);
  if (error != std::errc() || rest != end) {
    return Error(v1::INVALID_REQUEST,
                 Cat(Quoted(ref), " is not a ref; a step's number follows the @, as in work@3"));
  }
  ASSIGN_OR_RETURN(resolved.session, sessions.Find(caller.Needing(Need::kRead), ref.substr(0, at)));
  RETURN_IF_ERROR(CheckNotThrowAway(resolved.session->Describe()));
  ASSIGN_OR_RETURN(const v1::Step step, resolved.session->record().GetStep(resolved.step));
  if (before) {
    RETURN_IF_ERROR(CheckCapturedBefore(resolved.session->record(), step, ref));
    // The latest that had ended by then.
    do {
      --resolved.step;
    } while (resolved.step > 0 && std::ranges::count(step.overlapping_steps(), resolved.step) > 0);
    ASSIGN_OR_RETURN(resolved.snapshot, LockSnapshot(db, step.snapshot_before()));
    return resolved;
  }
  if (step.snapshot().empty()) {
    const char* cause = step.state() == v1::Step::RUNNING ? "it has not ended"
                        : step.state() == v1::Step::INTERRUPTED
                            ? "it was interrupted"
                            : "the session took snapshots only on request";
    return Error(v1::SNAPSHOT_NOT_FOUND,
                 Cat(Quoted(ref), " was not captured, and has no snapshot: ", cause));
  }
  ASSIGN_OR_RETURN(resolved.snapshot, LockSnapshot(db, step.snapshot()));
  return resolved;
}

// A removed or imported session does not hold its name, so a snapshot may have taken it. And a
// bundle may have named its session after the start of the id of a snapshot here.
StatusOr<bool> YieldsToSnapshot(Database& db, SessionRegistry& sessions, const Caller& caller,
                                const std::shared_ptr<Session>& session, const std::string& name) {
  if (session == nullptr || session->id() == name) return false;
  const v1::Session::State state = session->Describe().state();
  if (state != v1::Session::REMOVED && state != v1::Session::IMPORTED) return false;
  if (state == v1::Session::IMPORTED) {
    ASSIGN_OR_RETURN(const bool hides, ShadowsSnapshotId(db, name));
    if (hides) return true;
  }
  const snapshot::Catalog& catalog = db.catalog();
  ASSIGN_OR_RETURN(const auto link, catalog.Find(snapshot::kSnapshotNames, name));
  if (!link) return false;
  ASSIGN_OR_RETURN(const auto named, catalog.Find(snapshot::kSnapshots, link->id()));
  if (!named) return false;
  ASSIGN_OR_RETURN(const auto of, sessions.Lookup(caller, named->info().session_id()));
  return of != nullptr || caller.Sees(v1::Session());
}

// As FindSnapshotId, but snapshots that the caller does not see neither make a prefix ambiguous nor
// are named in the error.
StatusOr<std::optional<std::string>> FindIdAs(const Caller& caller,
                                              const snapshot::Catalog& catalog,
                                              const std::string& ref) {
  StatusOr<std::optional<std::string>> found = snapshot::FindSnapshotId(catalog, ref);
  if (ReasonOf(found.status()) != v1::REF_AMBIGUOUS || caller.Sees(v1::Session())) return found;
  std::optional<std::string> id;
  const auto take = [&](std::string_view, const records::Snapshot& snapshot) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto of,
                     catalog.Find(snapshot::kSessions, snapshot.info().session_id()));
    if (!of || !caller.Sees(of->info())) return true;
    if (id) {
      return Error(v1::REF_AMBIGUOUS, Cat(Quoted(ref), " begins the ids of snapshots ", *id,
                                          " and ", snapshot.info().id(), "; give more digits"));
    }
    id = snapshot.info().id();
    return true;
  };
  RETURN_IF_ERROR(catalog.Scan(snapshot::kSnapshots, absl::AsciiStrToLower(ref), "", take));
  return id;
}

}  // namespace

StatusOr<ResolvedRef> ResolveRef(Database& db, SessionRegistry& sessions, const Caller& caller,
                                 const std::string& ref, RefTime time) {
  if (ref.empty()) return Error(v1::INVALID_REQUEST, "no session or snapshot was given");
  if (const size_t at = ref.find('@'); at != std::string::npos) {
    return ResolveStep(db, sessions, caller, ref, at);
  }
  ResolvedRef resolved;
  ASSIGN_OR_RETURN(resolved.session, sessions.Lookup(caller, ref));
  ASSIGN_OR_RETURN(const bool yields,
                   YieldsToSnapshot(db, sessions, caller, resolved.session, ref));
  if (resolved.session != nullptr && !yields) {
    const v1::Session info = resolved.session->Describe();
    RETURN_IF_ERROR(CheckNotThrowAway(info));
    const bool fresh =
        time == RefTime::kPresent && info.state() != v1::Session::REMOVED && caller.MayUse(info);
    ASSIGN_OR_RETURN(resolved.snapshot, fresh ? resolved.session->queue().SnapshotPresent()
                                              : LockSnapshot(db, info.head_snapshot()));
    resolved.step = resolved.session->Describe().last_step();
    resolved.bare_name = true;
    return resolved;
  }

  ASSIGN_OR_RETURN(const std::optional<std::string> id, FindIdAs(caller, db.catalog(), ref));
  if (!id) return NoSuchRef(ref);
  ASSIGN_OR_RETURN(resolved.snapshot, LockSnapshot(db, *id));
  ASSIGN_OR_RETURN(resolved.session,
                   sessions.Lookup(caller, resolved.snapshot.info().session_id()));
  if (resolved.session == nullptr && !caller.Sees(v1::Session())) return NoSuchRef(ref);
  resolved.step = resolved.snapshot.info().step();
  return resolved;
}

}  // namespace snapvm::server
