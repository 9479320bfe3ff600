#include "server/records/chain.h"

#include "server/records/tables.h"

namespace snapvm::server {
namespace {

void PutDerived(snapshot::Transaction& transaction, const records::Entry& entry,
                const v1::Event& event) {
  ForEachDerived(entry, event, [&](auto table, const std::string& key, const auto& record) {
    transaction.Put(table, key, record);
  });
}

// What a session's next entry follows: its own head or, for its first, its parent's.
StatusOr<audit::Head> Predecessor(Database& db, const v1::Session& session, bool is_first) {
  std::string head = session.record_head();
  if (is_first) {
    ASSIGN_OR_RETURN(const std::optional<records::Session> parent,
                     db.catalog().Find(snapshot::kSessions, session.origin().session_id()));
    head = parent ? parent->info().record_head() : "";
  }
  return head.empty() ? audit::Head() : audit::Head::Parse(head);
}

}  // namespace

void ClearSharing(records::Session& session) {
  session.clear_claims();
  session.mutable_info()->clear_bucket_id();
  session.mutable_info()->clear_released();
}

void PutEntry(snapshot::Transaction& transaction, const audit::SealedEntry& sealed) {
  const std::string key = snapshot::Key(sealed.entry.record_id(), sealed.head.sequence);
  transaction.PutBytes(kChain, key, sealed.stored.seal());
  transaction.PutBytes(snapshot::kEvents, key, sealed.stored.event());
  PutDerived(transaction, sealed.entry, sealed.event);
}

Status ExtendChain(Database& db, snapshot::Transaction& transaction, records::Session& session,
                   records::Entry first, const std::vector<v1::Event>& events) {
  if (events.empty()) return OkStatus();
  v1::Session& info = *session.mutable_info();
  records::Entry later;
  later.set_record_id(info.id());
  first.set_record_id(info.id());
  if (info.throw_away()) {
    for (const v1::Event& event : events) {
      transaction.Put(snapshot::kEvents, snapshot::Key(info.id(), event.sequence()), event);
      PutDerived(transaction, std::exchange(first, later), event);
    }
    return OkStatus();
  }

  const bool is_first = events[0].sequence() == 1;
  ASSIGN_OR_RETURN(audit::Head head, Predecessor(db, info, is_first));
  info.clear_record_head();
  *first.mutable_session() = session;
  ClearSharing(*first.mutable_session());
  if (v1::Session& told = *first.mutable_session()->mutable_info();
      !is_first && !first.relabelled()) {
    told.clear_labels();
    if (told.has_settings()) told.mutable_settings()->clear_environment();
  }
  for (records::Snapshot& snapshot : *first.mutable_snapshots()) {
    snapshot = audit::ImmutableFields(std::move(snapshot));
  }
  for (const v1::Event& event : events) {
    const audit::SealedEntry sealed =
        audit::SealEntry(db.signer(), head, std::exchange(first, later), event);
    PutEntry(transaction, sealed);
    head = sealed.head;
  }
  info.set_record_head(head.ToString());
  return OkStatus();
}

Status EraseChain(Database& db, snapshot::Transaction& transaction, const std::string& session_id) {
  return db.catalog().Scan(kChain, snapshot::Key(session_id, ""), "",
                           [&](std::string_view sequence, const records::Seal&) {
                             transaction.Erase(kChain, snapshot::Key(session_id, sequence));
                             return true;
                           });
}

}  // namespace snapvm::server
