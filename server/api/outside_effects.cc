#include "server/api/outside_effects.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"
#include "policy/request_forms.h"
#include "server/disk/gaps.h"

namespace snapvm::server {
namespace {

using google::protobuf::Timestamp;

constexpr size_t kMaxEffectsListed = 100;
constexpr size_t kMaxEffectUrlBytes = 2 * kKiB;
constexpr uint64_t kMaxEventsSearched = 200'000;
constexpr int kMaxForkDepth = 1000;
// Events are in the order of their times only to within a commit.
constexpr std::chrono::seconds kEventDisorder(5);

bool MayWrite(const v1::HttpRequest& request) {
  const std::string& method = request.method();
  if (request.names_turn() || std::ranges::count(policy::kReadMethods, method) > 0) return false;
  const bool git_fetch = method == "POST" && request.url().ends_with("/git-upload-pack") &&
                         request.url().find('?') == std::string::npos;
  return !git_fetch;
}

// When the session's history and the target's parted.
struct Parting {
  Timestamp time;            // 0 if all of the session's history came later.
  bool before_fork = false;  // The session that it was forked from may have done more since.
};

StatusOr<Parting> FindParting(Database& db, SessionRegistry& sessions, const v1::Session& session,
                              const v1::Snapshot& target) {
  if (target.session_id() == session.id()) return Parting{target.create_time()};
  v1::Origin origin;
  origin.set_snapshot(target.id());
  origin.set_session_id(target.session_id());
  for (int depth = 0; depth < kMaxForkDepth; ++depth) {
    if (origin.snapshot() == session.origin().snapshot()) return Parting();
    if (origin.session_id() == session.id()) {
      ASSIGN_OR_RETURN(const auto fork, db.catalog().Find(snapshot::kSnapshots, origin.snapshot()));
      return fork ? Parting{fork->info().create_time()} : Parting();
    }
    if (origin.session_id().empty()) break;
    const StatusOr<v1::Session> other = sessions.Describe(origin.session_id());
    if (!other.ok()) break;
    origin = other->origin();
  }
  return Parting{.before_fork = !session.origin().session_id().empty()};
}

// The sequence of the first of the session's events that can be from `time` on.
StatusOr<uint64_t> FirstEventNear(const snapshot::Catalog& catalog, const std::string& session_id,
                                  uint64_t last, const Timestamp& time) {
  uint64_t low = 1;
  for (uint64_t high = time.seconds() == 0 ? low : last + 1; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    ASSIGN_OR_RETURN(const std::optional<v1::Event> event,
                     catalog.Find(snapshot::kEvents, snapshot::Key(session_id, middle)));
    if (event && event->time().seconds() + kEventDisorder.count() < time.seconds()) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Returns what was not searched.
StatusOr<std::string> SearchRecord(Database& db, SessionRegistry& sessions, const Session& session,
                                   const v1::Snapshot& target, OutsideEffectList& list) {
  // Before the record, into which these move.
  const std::vector<net::ConnectionLog::Entry> recent = session.network_log().Unrecorded();
  const records::Session record = session.record().Get();
  ASSIGN_OR_RETURN(const Parting parting, FindParting(db, sessions, record.info(), target));
  const auto add = [&](const v1::Connection& connection, const Timestamp& time) {
    if (std::pair(time.seconds(), time.nanos()) >=
        std::pair(parting.time.seconds(), parting.time.nanos())) {
      list.Add(connection);
    }
  };
  ASSIGN_OR_RETURN(const uint64_t first,
                   FirstEventNear(db.catalog(), session.id(), record.last_event(), parting.time));
  const uint64_t last = std::min(record.last_event(), first - 1 + kMaxEventsSearched);
  RETURN_IF_ERROR(
      ForEachEvent(db.catalog(), session.id(), first, last, [&](const v1::Event& event) {
        add(event.connection(), event.time());
        return OkStatus();
      }));
  for (const net::ConnectionLog::Entry& entry : recent) add(entry.connection, entry.time);
  if (last < record.last_event()) {
    return Cat("entries ", last + 1, " to ", record.last_event(),
               " of the log were not searched; 'snapctl log' has them");
  }
  if (!parting.before_fork) return std::string();
  return Cat("what ", Quoted(record.info().origin().session_name()),
             " sent before this session was forked from it is not listed");
}

}  // namespace

void OutsideEffectList::Add(const v1::Connection& connection) {
  // Only what has reached a server has an id.
  const uint64_t id = connection.id();
  if (id == 0 ||
      (connection.has_request() ? !MayWrite(connection.request()) : connection.inspected())) {
    return;
  }
  const bool is_new = seen_.insert(id).second;
  if (!connection.has_request()) {
    if (!is_new) return;
    const Destination destination(connection.host(), connection.port());
    if (const auto known = uninspected_.find(destination); known != uninspected_.end()) {
      v1::Connection& first = *effects_.mutable_uninspected(known->second);
      first.set_repeats(first.repeats() + 1);
    } else if (uninspected_.size() < kMaxEffectsListed) {
      uninspected_.emplace(destination, effects_.uninspected_size());
      *effects_.add_uninspected() = connection;
    }
    return;
  }
  if (is_new) effects_.set_request_count(effects_.request_count() + 1);
  if (v1::Connection& listed = requests_[id]; listed.request().status() == 0) {
    listed = connection;
    listed.mutable_request()->clear_headers();
    if (connection.request().url().size() > kMaxEffectUrlBytes) {
      listed.mutable_request()->set_url(Printable(connection.request().url(), kMaxEffectUrlBytes));
    }
  }
  if (requests_.size() > kMaxEffectsListed) requests_.erase(std::prev(requests_.end()));
}

v1::OutsideEffects OutsideEffectList::Take() {
  for (auto& [id, request] : requests_) *effects_.add_requests() = std::move(request);
  return std::move(effects_);
}

v1::OutsideEffects FindOutsideEffects(Database& db, SessionRegistry& sessions,
                                      const Session& session, const v1::Snapshot& target) {
  OutsideEffectList list;
  const StatusOr<std::string> gap = SearchRecord(db, sessions, session, target, list);
  v1::OutsideEffects effects = list.Take();
  effects.set_gap(
      Printable(gap.ok() ? *gap : Cat("the log could not be searched: ", gap.status().message())));
  return effects;
}

}  // namespace snapvm::server
