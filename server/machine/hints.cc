#include "server/machine/hints.h"

#include "base/log.h"
#include "server/records/tables.h"
#include "snapvm/store/v1/hints.pb.h"

namespace snapvm::server {

void LoadHints(snapshot::Catalog& catalog, vmm::Vmm& vmm) {
  const auto hints = catalog.Find(kHints, "");
  if (!hints.ok()) Log(LogLevel::kWarning, "cannot read the hints: ", hints.status().message());
  if (hints.ok() && *hints) vmm.Prepare(**hints);
}

void SaveHints(snapshot::Catalog& catalog, vmm::Vmm& vmm) {
  records::RestoreHints hints;
  vmm.SaveHints(hints);
  snapshot::Transaction transaction;
  transaction.Put(kHints, "", hints);
  const Status status = catalog.Commit(transaction);
  if (!status.ok()) Log(LogLevel::kWarning, "cannot keep the hints: ", status.message());
}

}  // namespace snapvm::server
