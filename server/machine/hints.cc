#include "server/machine/hints.h"

#include "base/log.h"
#include "snapvm/store/v1/hints.pb.h"

namespace snapvm::server {
namespace {

constexpr snapshot::Table<records::RestoreHints> kHints{"hints"};

}  // namespace

void LoadHints(Context& context) {
  const auto hints = context.catalog.Find(kHints, "");
  if (!hints.ok()) Log(LogLevel::kWarning, "cannot read the hints: ", hints.status().message());
  if (hints.ok() && *hints) context.vmm.Prepare(**hints);
}

void SaveHints(Context& context) {
  records::RestoreHints hints;
  context.vmm.SaveHints(hints);
  snapshot::Transaction transaction;
  transaction.Put(kHints, "", hints);
  const Status status = context.catalog.Commit(transaction);
  if (!status.ok()) Log(LogLevel::kWarning, "cannot keep the hints: ", status.message());
}

}  // namespace snapvm::server
