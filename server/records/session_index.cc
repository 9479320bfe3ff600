#include "server/records/session_index.h"

#include "proto/errors.h"
#include "proto/times.h"
#include "server/records/chain.h"

namespace snapvm::server {
namespace {

using snapshot::Key;
using snapshot::LinkTo;

std::string NameKey(const v1::Session& session, const google::protobuf::Timestamp& time) {
  const auto nanoseconds = static_cast<uint64_t>(Between({}, time).count());
  return Key(Key(session.name(), ~nanoseconds), session.id());
}

}  // namespace

void IndexLive(snapshot::Transaction& transaction, const v1::Session& session) {
  transaction.Put(snapshot::kSessionNames, session.name(), LinkTo(session.id()));
  transaction.Put(snapshot::kOwnedSessions, Key(session.owner(), session.name()),
                  LinkTo(session.id()));
}

void UnindexLive(snapshot::Transaction& transaction, const v1::Session& session) {
  transaction.Erase(snapshot::kSessionNames, session.name());
  transaction.Erase(snapshot::kOwnedSessions, Key(session.owner(), session.name()));
  transaction.Erase(kLeases, session.id());
  transaction.Erase(kScopedTokens, session.id());
}

Status CheckNotBeingErased(const snapshot::Catalog& catalog, const v1::Session& session) {
  ASSIGN_OR_RETURN(const auto erasure, catalog.Find(kErasures, session.id()));
  if (!erasure) return OkStatus();
  return Error(v1::SESSION_BUSY, Cat("session ", Quoted(session.name()),
                                     " is still being purged; try again in a minute"));
}

void IndexRemoved(snapshot::Transaction& transaction, const v1::Session& session) {
  const std::string key = NameKey(session, session.remove_time());
  transaction.Put(kRemovedSessions, key, LinkTo(session.id()));
  transaction.Put(kOwnedRemovedSessions, Key(session.owner(), key), LinkTo(session.id()));
}

Status IndexImported(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                     const v1::Session& session, const std::vector<std::string>& snapshots) {
  RETURN_IF_ERROR(CheckNotBeingErased(catalog, session));
  transaction.Put(kImportedSessions, NameKey(session, TimestampNow()), LinkTo(session.id()));
  for (const std::string& id : snapshots) AddReference(transaction, session.id(), id);
  return OkStatus();
}

Status UnindexArchived(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                       const v1::Session& session) {
  if (session.state() == v1::Session::REMOVED) {
    const std::string key = NameKey(session, session.remove_time());
    transaction.Erase(kRemovedSessions, key);
    transaction.Erase(kOwnedRemovedSessions, Key(session.owner(), key));
    return OkStatus();
  }
  transaction.Erase(kGivenUp, session.id());
  const std::string prefix = Key(session.name(), "");
  return catalog.Scan(kImportedSessions, prefix, "",
                      [&](std::string_view rest, const store::v1::Link& link) {
                        if (link.id() == session.id())
                          transaction.Erase(kImportedSessions, Cat(prefix, rest));
                        return true;
                      });
}

StatusOr<std::optional<std::string>> FindArchived(const snapshot::Catalog& catalog,
                                                  const std::string& name,
                                                  const std::optional<std::string>& owner) {
  std::optional<std::string> id;
  if (name.find('/') != std::string::npos) return id;
  const auto take_first = [&](std::string_view, const store::v1::Link& link) {
    id = link.id();
    return false;
  };
  const std::string prefix = Key(name, "");
  if (owner) {
    RETURN_IF_ERROR(catalog.Scan(kOwnedRemovedSessions, Key(*owner, prefix), "", take_first));
  } else {
    RETURN_IF_ERROR(catalog.Scan(kRemovedSessions, prefix, "", take_first));
    if (!id) RETURN_IF_ERROR(catalog.Scan(kImportedSessions, prefix, "", take_first));
  }
  return id;
}

void AddReference(snapshot::Transaction& transaction, const std::string& session_id,
                  const std::string& snapshot_id) {
  transaction.Put(kReferrers, Key(snapshot_id, session_id), LinkTo(session_id));
  transaction.Put(kReferences, Key(session_id, snapshot_id), LinkTo(snapshot_id));
}

StatusOr<Lease> LockRecord(Database& db, const std::string& id, Deadline deadline) {
  std::optional<Lease> lock = db.locks().LockExclusive({LockKind::kRecord, id}, deadline);
  if (!lock)
    return Error(v1::SESSION_BUSY,
                 Cat("session ", id, " is being purged, pulled or imported; try again"));
  return *std::move(lock);
}

StatusOr<std::vector<std::string>> LinkedIds(const snapshot::Records& records, LinkTable table,
                                             const std::string& owner, size_t limit) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(
      records.Scan(table, Key(owner, ""), "", [&](std::string_view, const records::Link& link) {
        ids.push_back(link.id());
        return ids.size() < limit;
      }));
  return ids;
}

StatusOr<std::set<std::string>> SnapshotsOfImages(const snapshot::Records& records) {
  std::set<std::string> ids;
  RETURN_IF_ERROR(
      records.Scan(snapshot::kImages, "", "", [&](std::string_view, const records::Image& image) {
        ids.insert(image.info().snapshot());
        return true;
      }));
  RETURN_IF_ERROR(records.Scan(snapshot::kBootedSnapshots, "", "",
                               [&](std::string_view, const records::Link& link) {
                                 ids.insert(link.id());
                                 return true;
                               }));
  return ids;
}

Status MakeReadOnly(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                    records::Session& record) {
  ClearSharing(record);
  v1::Session& session = *record.mutable_info();
  session.set_state(v1::Session::IMPORTED);
  session.clear_pause_reason();
  transaction.Put(snapshot::kSessions, session.id(), record);
  transaction.Put(kGivenUp, session.id(), TimestampNow());
  UnindexLive(transaction, session);
  ErasePolicy(transaction, session.id());
  transaction.Erase(kUnpushed, session.id());
  return IndexImported(catalog, transaction, session, {});
}

void ErasePolicy(snapshot::Transaction& transaction, const std::string& session_id) {
  transaction.Erase(kPolicies, session_id);
  transaction.Erase(kDecisions, session_id);
}

}  // namespace snapvm::server
