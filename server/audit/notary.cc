#include "server/audit/notary.h"

#include "server/context.h"

namespace snapvm::server {

// UNWRITTEN
StatusOr<std::shared_ptr<Notary>> OpenNotary(snapshot::Catalog&, const std::string&) {
  return nullptr;
}
Status CommitWithDaemonEvent(Context& context, snapshot::Transaction transaction, v1::Event) {
  return context.catalog.Commit(transaction);
}
Status EraseChain(Context&, snapshot::Transaction&, const std::string&) { return OkStatus(); }

}  // namespace snapvm::server
