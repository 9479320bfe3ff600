#include "tests/unit/upkeep/model.h"

#include <algorithm>
#include <cstdlib>

#include "server/records/tables.h"

namespace snapvm::server {
namespace {

// Few, so that a page which has just become garbage is soon written again.
constexpr uint64_t kSeeds = 200;
constexpr uint64_t kPagesToWrite = 48;
// Most steps edit each of the first few pages, so that their chains fill up and start again.
constexpr uint64_t kEditedPages = 3;
constexpr uint64_t kEdits = 150;
constexpr size_t kMaxSessions = 6;

Status Wrong(const std::string& id, std::string_view how) {
  return absl::UnknownError(Cat(id, " ", how));
}

template <typename Map, typename Test>
std::vector<std::string> KeysWhere(const Map& map, const Test& test) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : map) {
    if (test(value)) keys.push_back(key);
  }
  return keys;
}

}  // namespace

std::string Model::NextId() { return snapshot::KeyPart(0) + snapshot::KeyPart(++ids_); }

std::string Model::AnySession() {
  const auto ids =
      KeysWhere(sessions_, [](auto& s) { return s.life.certain() && !s.head.empty(); });
  return ids.empty() ? "" : ids[random_() % ids.size()];
}

std::string Model::AnySnapshot() {
  const auto ids = KeysWhere(snapshots_, [](auto& s) { return s.life.certain(); });
  return ids.empty() ? "" : ids[random_() % ids.size()];
}

Status Model::Work(Home& home) {
  const uint64_t roll = random_() % 100;
  const std::string session = AnySession();
  const std::string snapshot = AnySnapshot();
  const size_t sessions = KeysWhere(sessions_, [](auto& s) { return s.life.certain(); }).size();
  Status status;
  if (roll < 8) {
    status = Collect(home);
  } else if (roll < 18 && !snapshot.empty()) {
    status = RemoveSnapshot(home, snapshot);
  } else if ((roll < 22 || sessions > kMaxSessions) && !session.empty()) {
    status = Purge(home, session);
  } else {
    status = Change(home);
  }
  if (!status.ok()) in_doubt_ = true;
  return status;
}

// The calls that remove nothing.
Status Model::Change(Home& home) {
  const uint64_t roll = random_() % 100;
  const std::string session = AnySession();
  const std::string snapshot = AnySnapshot();
  if (roll < 2 || session.empty() || snapshot.empty()) return Create(home);
  if (roll < 10) return Fork(home, snapshot);
  if (roll < 20) return Rewind(home, session, snapshot);
  if (roll >= 24) return Step(home, session);
  ++calls_["keep"];
  RETURN_IF_ERROR(home.Keep(snapshot));
  snapshots_[snapshot].kept = true;
  return OkStatus();
}

Status Model::Create(Home& home) {
  ++calls_["create"];
  const std::string id = NextId();
  const std::string first = NextId();
  snapshots_[first].referrers = {id};
  RETURN_IF_ERROR(home.Create(id, first));
  snapshots_[first].life.made = now_();
  sessions_[id] = {first, {.made = now_()}};
  return OkStatus();
}

Status Model::Step(Home& home, const std::string& id) {
  ++calls_["step"];
  const std::string made = NextId();
  Pages changes;
  for (uint64_t count = 1 + random_() % 12; count > 0; --count) {
    const uint64_t page =
        random_() % kPagesToWrite * (Home::kDiskPages / kPagesToWrite) / (1 + random_() % 2 * 31);
    changes[page] = random_() % kSeeds;
  }
  for (const auto& [page, seed] : snapshots_[sessions_[id].head].pages) {
    if (random_() % 10 < (page < kEditedPages ? 9 : 1))
      changes[page] = Edited(seed, random_() % kEdits);
  }
  for (uint64_t page = 0; page < kEditedPages; ++page) {
    if (!snapshots_[sessions_[id].head].pages.contains(page)) changes[page] = 1 + page;
  }
  Snapshot& snapshot = snapshots_[made] = {id, changes};
  snapshot.pages.merge(Pages(snapshots_[std::exchange(sessions_[id].head, "")].pages));
  RETURN_IF_ERROR(home.Step(id, made, changes));
  snapshot.life.made = now_();
  sessions_[id].head = made;
  return OkStatus();
}

Status Model::Fork(Home& home, const std::string& from) {
  ++calls_["fork"];
  const std::string id = NextId();
  RETURN_IF_ERROR(home.Fork(id, from));
  snapshots_[from].referrers.insert(id);
  sessions_[id] = {from, {.made = now_()}};
  return OkStatus();
}

Status Model::Rewind(Home& home, const std::string& id, const std::string& to) {
  ++calls_["rewind"];
  sessions_[id].head = "";
  RETURN_IF_ERROR(home.Rewind(id, to));
  if (snapshots_[to].session != id) snapshots_[to].referrers.insert(id);
  sessions_[id].head = to;
  return OkStatus();
}

Status Model::RemoveSnapshot(Home& home, const std::string& id) {
  ++calls_["remove"];
  Life& life = snapshots_[id].life;
  const bool is_head = !KeysWhere(sessions_, [&](auto& s) { return s.head == id; }).empty();
  if (!is_head) life.doomed = now_();
  const Status status = home.RemoveSnapshot(id);
  if (is_head && status.ok()) return Wrong(id, "was removed from under a session");
  if (ReasonOf(status) == v1::SNAPSHOT_IN_USE && (is_head || in_doubt_)) return OkStatus();
  RETURN_IF_ERROR(status);
  life.gone = now_();
  return OkStatus();
}

Status Model::Purge(Home& home, const std::string& id) {
  ++calls_["purge"];
  Session& session = sessions_[id];
  session.head = "";
  session.life.doomed = now_();
  std::vector<std::string> doomed;
  for (auto& [snapshot_id, snapshot] : snapshots_) {
    const bool own = snapshot.session == id;
    const bool named = snapshot.referrers.erase(id) > 0 || own;
    if (own) snapshot.kept = false;
    if (named && snapshot.life.certain() && !IsNeeded(snapshot_id) &&
        (snapshot.session.empty() || !sessions_[snapshot.session].life.certain())) {
      snapshot.life.doomed = now_();
      doomed.push_back(snapshot_id);
    }
  }
  RETURN_IF_ERROR(home.RemoveAndPurge(id));
  session.life.gone = now_();
  return Settle(home, doomed);
}

bool Model::IsNeeded(const std::string& id) const {
  const Snapshot& snapshot = snapshots_.at(id);
  const auto source = sessions_.find(snapshot.session);
  return snapshot.kept || !snapshot.referrers.empty() ||
         (source != sessions_.end() && source->second.head == id);
}

// After a failure, snapshots may be there that the model does not count on, so then any may be due.
std::vector<std::string> Model::Due(uint64_t max_snapshots) const {
  std::vector<std::string> due;
  std::map<std::string, uint64_t> later;
  for (auto each = snapshots_.rbegin(); each != snapshots_.rend(); ++each) {
    const auto& [id, snapshot] = *each;
    if (!snapshot.life.certain() || snapshot.kept) continue;
    const bool too_many = max_snapshots > 0 && ++later[snapshot.session] > max_snapshots;
    if ((too_many || in_doubt_) && !IsNeeded(id)) due.push_back(id);
  }
  return due;
}

Status Model::Collect(Home& home) {
  ++calls_["collect"];
  v1::CollectGarbageRequest request;
  request.set_thorough(random_() % 2 == 0);
  request.mutable_retention()->set_max_snapshots(random_() % 8);
  const std::vector<std::string> due = Due(request.retention().max_snapshots());
  for (const std::string& id : due) snapshots_[id].life.doomed = now_();

  // Other calls come in at any point of it.
  Status meanwhile;
  std::mt19937_64 when(random_());
  int calls_left = 6;
  const auto progress = [&](std::string_view stage, uint64_t, uint64_t) {
    if (when() % (stage.empty() || stage == "Marking" ? 150 : 8) == 0 && calls_left-- > 0) {
      ++calls_["inside a collection"];
      meanwhile.Update(Change(home));
    }
    return OkStatus();
  };
  RETURN_IF_ERROR(home.Collect(request, progress).status());
  RETURN_IF_ERROR(meanwhile);
  return Settle(home, due);
}

Status Model::Settle(Home& home, const std::vector<std::string>& doomed) {
  for (const std::string& id : doomed) {
    ASSIGN_OR_RETURN(const auto left, home.db().catalog().Find(snapshot::kSnapshots, id));
    if (left && !in_doubt_) return Wrong(id, "should have gone");
    if (!left) snapshots_[id].life.gone = now_();
  }
  return OkStatus();
}

Status Model::JudgeSnapshot(Home& home, const std::string& id, uint64_t time) const {
  const Snapshot& snapshot = snapshots_.at(id);
  ASSIGN_OR_RETURN(const auto record, home.db().catalog().Find(snapshot::kSnapshots, id));
  const bool made = snapshot.life.made < time;
  if (!record && made && snapshot.life.doomed >= time) return Wrong(id, "is lost");
  if (record && snapshot.life.gone < time) return Wrong(id, "is back");
  if (record) RETURN_IF_ERROR(Annotate(home.ComparePages(record->disk(), snapshot.pages), id));
  // A step's output outlasts its snapshot.
  if (!made || snapshot.session.empty() || sessions_.at(snapshot.session).life.doomed < time) {
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string output, home.ReadOutput(snapshot.session, id));
  return output == Home::OutputOf(id) ? OkStatus() : Wrong(id, "has other output");
}

Status Model::Judge(Home& home, uint64_t time) const {
  for (const auto& [id, snapshot] : snapshots_) RETURN_IF_ERROR(JudgeSnapshot(home, id, time));
  for (const auto& [id, session] : sessions_) {
    ASSIGN_OR_RETURN(const auto record, home.db().catalog().Find(snapshot::kSessions, id));
    if (!record && session.life.made < time && session.life.doomed >= time) {
      return Wrong(id, "is lost");
    }
    if (record && session.life.gone < time) return Wrong(id, "is back");
    if (record && time == kNever - 1 && !session.head.empty() &&
        record->info().head_snapshot() != session.head) {
      return Wrong(id, "stands on another snapshot");
    }
  }
  const v1::StoreCheck check = home.Check();
  return check.whole() ? OkStatus() : absl::UnknownError(check.ShortDebugString());
}

}  // namespace snapvm::server
