#include "server/evidence/diff_gaps.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "audit/entry.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxAncestors = 1000;

// A place in a session's record.
struct RecordPosition {
  std::shared_ptr<Session> session;
  uint64_t sequence = 0;

  std::string id() const { return session->id(); }
};

std::string IdOf(const ResolvedRef& ref) { return ref.session != nullptr ? ref.session->id() : ""; }

StatusOr<RecordPosition> AfterStep(const std::shared_ptr<Session>& session, uint64_t number) {
  const StatusOr<v1::Step> step = session->record().GetStep(number);
  // A bundle need not have all of an ancestor's record.
  if (ReasonOf(step.status()) == v1::STEP_NOT_FOUND) return RecordPosition{session, UINT64_MAX};
  RETURN_IF_ERROR(step.status());
  ASSIGN_OR_RETURN(const audit::Head head, audit::Head::Parse(step->record_head()));
  return RecordPosition{session, head.sequence};
}

// The ref's own position, and those that its session and each ancestor were forked at, oldest
// first. It goes back no further than the session of `other`.
StatusOr<std::vector<RecordPosition>> LineOf(SessionRegistry& sessions, const Caller& caller,
                                             const ResolvedRef& ref, const ResolvedRef& other) {
  std::vector<RecordPosition> line;
  if (ref.session == nullptr) return line;
  line.push_back({ref.session, UINT64_MAX});
  if (!ref.bare_name) {
    ASSIGN_OR_RETURN(line.back(), AfterStep(ref.session, ref.step));
  }
  while (line.back().id() != IdOf(other) && line.size() < kMaxAncestors) {
    const v1::Origin origin = line.back().session->Describe().origin();
    if (origin.session_id().empty()) break;
    ASSIGN_OR_RETURN(const auto parent, sessions.Lookup(caller, origin.session_id()));
    // A bundle can claim origins that make a ring.
    if (parent == nullptr || std::ranges::count(line, parent->id(), &RecordPosition::id) > 0) break;
    ASSIGN_OR_RETURN(line.emplace_back(), AfterStep(parent, origin.step()));
  }
  std::ranges::reverse(line);
  return line;
}

class GapWalk {
 public:
  GapWalk(const snapshot::Catalog& catalog, const ResolvedRef& before, const ResolvedRef& after,
          GapList& gaps)
      : catalog_(catalog),
        ends_{before.snapshot.info().id(), after.snapshot.info().id()},
        gaps_(gaps) {}

  // Of the events between the two sequences, the lower one aside.
  Status Add(const Session& session, uint64_t one, uint64_t other) {
    const uint64_t low = std::min(one, other);
    if (one == other) return OkStatus();
    ASSIGN_OR_RETURN(GapFinder finder, GapFinder::For(catalog_, session.Describe()));
    const auto take = [&](const v1::Event& event) -> Status {
      // The first tells the finder whether the machine was running.
      ASSIGN_OR_RETURN(std::optional<v1::EvidenceGap> gap, finder.Add(event));
      if (gap && event.sequence() > low && std::ranges::count(ends_, gap->snapshot()) == 0) {
        gaps_.Add(*std::move(gap), session.name());
      }
      return OkStatus();
    };
    return ForEachEvent(catalog_, session.id(), low, std::max(one, other), take);
  }

 private:
  const snapshot::Catalog& catalog_;
  const std::vector<std::string> ends_;
  GapList& gaps_;
};

// A caller who may not use a running session gets its latest snapshot, and not a new one.
void AddIfRunningOn(const Caller& caller, const ResolvedRef& ref, GapList& gaps) {
  if (!ref.bare_name) return;
  const v1::Session info = ref.session->Describe();
  if (info.state() != v1::Session::RUNNING || caller.MayUse(info)) return;
  v1::EvidenceGap gap;
  gap.set_cause(v1::EvidenceGap::STILL_RUNNING);
  gap.set_session_id(info.id());
  gap.set_message(Cat(Quoted(info.name()), " is running, and what it has done since its latest ",
                      "snapshot is not captured yet"));
  gaps.Add(std::move(gap), info.name());
}

}  // namespace

Status AddGapsBetween(Database& db, SessionRegistry& sessions, const Caller& caller,
                      const ResolvedRef& before, const ResolvedRef& after, GapList& gaps) {
  ASSIGN_OR_RETURN(const auto first, LineOf(sessions, caller, before, after));
  ASSIGN_OR_RETURN(const auto second, LineOf(sessions, caller, after, before));
  // The latest session that both lines pass through. What came before it is the past of both.
  auto from = first.begin();
  auto to = second.begin();
  GapWalk walk(db.catalog(), before, after, gaps);
  for (auto each = first.rbegin(); each != first.rend(); ++each) {
    const auto shared = std::ranges::find(second, each->id(), &RecordPosition::id);
    if (shared == second.end()) continue;
    RETURN_IF_ERROR(walk.Add(*each->session, each->sequence, shared->sequence));
    from = each.base();
    to = std::next(shared);
    break;
  }
  for (; from != first.end(); ++from) RETURN_IF_ERROR(walk.Add(*from->session, 0, from->sequence));
  for (; to != second.end(); ++to) RETURN_IF_ERROR(walk.Add(*to->session, 0, to->sequence));
  if (IdOf(before) != IdOf(after) || !after.bare_name) AddIfRunningOn(caller, before, gaps);
  AddIfRunningOn(caller, after, gaps);
  return OkStatus();
}

}  // namespace snapvm::server
