#include "server/sharing/transfers.h"

namespace snapvm::server {

Status CheckSubject(const std::string& subject) {
  if (subject.empty()) return Error(v1::INVALID_REQUEST, "no session, snapshot or image was given");
  return CheckSize("the ref", subject.size(), kKiB);
}

StatusOr<RemoteUse> BeginTransfer(Context& context, const std::string& remote_name,
                                  const storage::Progress& progress) {
  ASSIGN_OR_RETURN(std::shared_ptr<Remote> remote, context.remotes->Find(remote_name));
  ASSIGN_OR_RETURN(RemoteUse use, context.remotes->Use(std::move(remote), progress));
  use.transfer->SetStage("Reading the ledger");
  RETURN_IF_ERROR(use.ledger().CatchUp(*use.transfer));
  return use;
}

void Summarise(const RemoteUse& use, v1::Transfer& result) {
  result.set_remote(use.remote->name);
  result.set_sent_bytes(use.transfer->sent_bytes);
  result.set_received_bytes(use.transfer->received_bytes);
}

v1::Event TransferEvent(v1::Event::Kind kind, const Caller& caller, std::string_view detail) {
  v1::Event event;
  event.set_kind(kind);
  event.set_caller(caller.name());
  event.set_detail(Printable(detail));
  return event;
}

}  // namespace snapvm::server
