#include "audit/finding.h"
#include "base/log.h"
#include "server/core/caller.h"
#include "server/evidence/audit.h"
#include "server/records/database.h"
#include "server/records/stored_records.h"
#include "server/session/registry.h"

namespace snapvm::server {
namespace {

// Nothing if the session is a fork, or if the snapshot that it began from is gone.
StatusOr<std::optional<records::Snapshot>> FindStartingImage(const StoredRecords& stored,
                                                             const std::string& session_id) {
  ASSIGN_OR_RETURN(const auto first, stored.Entry(session_id, 1));
  const records::Snapshot* image = first ? audit::ImageOf(first->entry) : nullptr;
  if (image == nullptr) return std::nullopt;
  ASSIGN_OR_RETURN(const bool there, stored.HasSnapshot(image->info().id()));
  return there ? std::optional(*image) : std::nullopt;
}

}  // namespace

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
      .objects = {[&](const audit::Hash& id) { return store.Get(id); },
                  [&](std::span<const audit::Hash> ids, std::span<char> pages) {
                    return store.GetPages(ids, pages, storage::Check::kHash);
                  }}};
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
  if (request.without_image()) {
    ASSIGN_OR_RETURN(source.image, FindStartingImage(stored, source.records.back().id));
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
