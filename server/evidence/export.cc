#include "audit/finding.h"
#include "base/log.h"
#include "server/core/caller.h"
#include "server/evidence/audit.h"
#include "server/records/database.h"
#include "server/records/stored_records.h"
#include "server/session/registry.h"

namespace snapvm::server {

StatusOr<v1::Bundle> ExportBundle(Database& db, SessionRegistry& sessions, const Caller& caller,
                                  const v1::ExportBundleRequest& request,
                                  const std::function<Status(std::string_view)>& sink) {
  storage::Store& store = db.store();
  ASSIGN_OR_RETURN(const auto found, sessions.Find(caller, request.session()));
  const StoredRecords stored(store);
  ASSIGN_OR_RETURN(const records::Session session, stored.Session(found->id()));

  audit::BundleSource source{
      .session_id = found->id(),
      .has_snapshot = [&](const std::string& id) { return stored.HasSnapshot(id); },
      .get_object = [&](const audit::Hash& id) { return store.Get(id); }};
  if (!request.without_forks()) {
    ASSIGN_OR_RETURN(const auto forks, stored.Descendants(session));
    for (const records::Session& fork : forks) {
      if (!caller.Sees(fork.info())) continue;
      source.records.push_back(stored.Whole(fork.info().id(), fork.last_event()));
    }
  }
  source.records.push_back(stored.Whole(found->id(), session.last_event()));
  ASSIGN_OR_RETURN(const auto ancestors, stored.Ancestors(caller, session));
  for (const auto& [ancestor, entries] : ancestors) {
    source.records.push_back(stored.Start(ancestor.info().id(), entries));
  }

  StatusOr<v1::Bundle> bundle =
      audit::WriteBundle(source, db.signer(), db.scratch_directory(), sink);
  if (audit::FindingOf(bundle.status())) {
    return Annotate(bundle.status(), "a record that does not verify is not exported");
  }
  if (bundle.ok()) Log(LogLevel::kInfo, "session ", found->name(), ": exported by ", caller.name());
  return bundle;
}

}  // namespace snapvm::server
