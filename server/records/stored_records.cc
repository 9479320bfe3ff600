#include "server/records/stored_records.h"

#include <algorithm>
#include <map>
#include <set>

namespace snapvm::server {

using snapshot::Key;

Status StoredRecords::Malformed(std::string_view key) {
  return Error(v1::STORE_DAMAGED, Cat("the stored record ", Quoted(key), " is malformed"));
}

StatusOr<records::Session> StoredRecords::Session(const std::string& id) const {
  ASSIGN_OR_RETURN(std::optional<records::Session> session, Find(snapshot::kSessions, id));
  if (!session) return Error(v1::SESSION_NOT_FOUND, Cat("session ", id, " has been purged"));
  if (session->info().throw_away()) {
    return Error(v1::SESSION_READ_ONLY,
                 Cat(Quoted(session->info().name()),
                     " is a throw-away copy, of which no record is kept; name the original"));
  }
  return *std::move(session);
}

StatusOr<bool> StoredRecords::HasSnapshot(const std::string& id) const {
  ASSIGN_OR_RETURN(const auto value, view_->Read(Cat(snapshot::kSnapshots.prefix, id)));
  return value.has_value();
}

StatusOr<std::optional<audit::SealedEntry>> StoredRecords::Entry(const std::string& id,
                                                                 uint64_t sequence) const {
  ASSIGN_OR_RETURN(auto seal, view_->Read(Cat(kChain.prefix, Key(id, sequence))));
  if (!seal) return std::nullopt;
  records::StoredEntry stored;
  stored.set_seal(*std::move(seal));
  StatusOr<audit::SealedEntry> sealed = audit::OpenEntry(std::move(stored));
  // Whoever checks the chain will say what is wrong with it.
  return sealed.ok() ? std::optional(*std::move(sealed)) : std::nullopt;
}

audit::RecordSource StoredRecords::Whole(const std::string& id, uint64_t entries) const {
  return Source(id, entries, UINT64_MAX);
}

audit::RecordSource StoredRecords::Start(const std::string& id, uint64_t entries) const {
  return Source(id, entries, entries);
}

audit::RecordSource StoredRecords::Source(const std::string& id, uint64_t entries,
                                          uint64_t last) const {
  const auto read = [this, id, last](const std::function<Status(records::StoredEntry)>& take) {
    const std::string end = snapshot::KeyPart(last);
    const auto visit = [&](std::string_view sequence, std::string_view seal) -> StatusOr<bool> {
      if (sequence > end) return false;
      ASSIGN_OR_RETURN(auto event, view_->Read(Cat(snapshot::kEvents.prefix, Key(id, sequence))));
      records::StoredEntry stored;
      stored.set_seal(std::string(seal));
      stored.set_event(std::move(event).value_or(""));
      RETURN_IF_ERROR(take(std::move(stored)));
      return true;
    };
    return view_->Scan(Cat(kChain.prefix, Key(id, "")), "", visit);
  };
  return {.id = id, .entries = entries, .read = read};
}

StatusOr<uint64_t> StoredRecords::ForkPoint(const records::Session& fork,
                                            const records::Session& parent) const {
  ASSIGN_OR_RETURN(const auto first, Entry(fork.info().id(), 1));
  if (!first) return 0;
  const uint64_t sequence = first->entry.parent_sequence();
  if (!IsImported(parent) && parent.info().bucket_id().empty()) return sequence;
  // An import or a pull may have brought less of the parent, or a stranger under a purged parent's
  // id.
  ASSIGN_OR_RETURN(const auto theirs, Entry(parent.info().id(), sequence));
  return theirs && theirs->head.hash.bytes() == first->entry.previous() ? sequence : 0;
}

StatusOr<std::vector<StoredRecords::Ancestor>> StoredRecords::Ancestors(
    const Caller& caller, const records::Session& session) const {
  std::vector<Ancestor> line;
  std::set<std::string> seen = {session.info().id()};  // Imported sessions could make a ring.
  while (true) {
    const records::Session& fork = line.empty() ? session : line.back().session;
    const std::string& id = fork.info().origin().session_id();
    ASSIGN_OR_RETURN(std::optional<records::Session> parent, Find(snapshot::kSessions, id));
    if (!parent || !caller.Sees(parent->info()) || !seen.insert(id).second) return line;
    ASSIGN_OR_RETURN(const uint64_t entries, ForkPoint(fork, *parent));
    if (entries == 0) return line;
    line.push_back({*std::move(parent), entries});
  }
}

StatusOr<std::vector<records::Session>> StoredRecords::Descendants(
    const records::Session& session) const {
  std::multimap<std::string, std::string> forks;  // By their parent.
  const auto note = [&](std::string_view id, std::string_view value) -> StatusOr<bool> {
    records::Session each;
    if (!each.ParseFromString(std::string(value))) return Malformed(id);
    if (!each.info().throw_away() && id != session.info().id()) {
      forks.emplace(each.info().origin().session_id(), id);
    }
    return true;
  };
  RETURN_IF_ERROR(view_->Scan(snapshot::kSessions.prefix, "", note));

  std::vector<records::Session> family = {session};
  for (size_t i = 0; i < family.size(); ++i) {
    const auto [first, end] = forks.equal_range(family[i].info().id());
    for (auto each = first; each != end; ++each) {
      ASSIGN_OR_RETURN(records::Session fork, Session(each->second));
      ASSIGN_OR_RETURN(const uint64_t point, ForkPoint(fork, family[i]));
      // A bundle may claim any parent, and so must not add itself to the export of ours.
      if (IsImported(family[i]) ? point == 0 : IsImported(fork)) continue;
      fork.mutable_info()->clear_labels();
      family.push_back(std::move(fork));
    }
  }
  std::ranges::reverse(family);
  family.pop_back();
  return family;
}

}  // namespace snapvm::server
