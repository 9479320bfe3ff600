#include "server/sharing/transfers.h"

#include "server/core/validation.h"
#include "server/records/paging.h"
#include "server/records/tables.h"

namespace snapvm::server {

Status CheckSubject(const std::string& subject) {
  if (subject.empty()) return Error(v1::INVALID_REQUEST, "no session, snapshot or image was given");
  return CheckSize("the ref", subject.size(), kKiB);
}

StatusOr<RemoteHandle> BeginTransfer(Remotes& remotes, const std::string& remote_name,
                                     const storage::Progress& progress) {
  ASSIGN_OR_RETURN(std::shared_ptr<Remote> remote, remotes.Find(remote_name));
  ASSIGN_OR_RETURN(RemoteHandle handle, remotes.Acquire(std::move(remote), progress));
  handle.transfer->SetStage("Reading the ledger");
  RETURN_IF_ERROR(handle.ledger().CatchUp(*handle.transfer));
  return handle;
}

void Summarise(const RemoteHandle& handle, v1::Transfer& result) {
  result.set_remote(handle.remote->name);
  result.set_sent_bytes(handle.transfer->sent_bytes);
  result.set_received_bytes(handle.transfer->received_bytes);
}

v1::Event TransferEvent(v1::Event::Kind kind, const Caller& caller, std::string_view detail) {
  v1::Event event;
  event.set_kind(kind);
  event.set_caller(caller.name());
  event.set_detail(Printable(detail));
  return event;
}

Status ListRemoteItems(Database& db, Remotes& remotes, const v1::ListRemoteItemsRequest& in,
                       v1::ListRemoteItemsResponse& out, const storage::Progress& progress) {
  // Begins the page tokens among sessions, which are listed after images. No name begins so.
  constexpr char kSessionSection[] = "/";

  ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(in));
  ASSIGN_OR_RETURN(const RemoteHandle handle, BeginTransfer(remotes, in.remote(), progress));
  const auto list = [&](auto table) {
    return ListPage(db.catalog(), table, snapshot::Key(handle.ledger().bucket_id(), ""), page, out,
                    *out.mutable_items(), [](const auto& each) { return each.item(); });
  };
  const bool past_images = page.after.starts_with(kSessionSection);
  if (!past_images) RETURN_IF_ERROR(list(kSharedImages));
  if (!out.next_page_token().empty()) return OkStatus();
  page.section = kSessionSection;
  page.after = past_images ? page.after.substr(page.section.size()) : "";
  return list(kSharedSessions);
}

}  // namespace snapvm::server
