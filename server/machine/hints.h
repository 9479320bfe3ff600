// Carries what the VMM has learned about restores over a restart of the daemon.
#pragma once

#include "snapshot/catalog.h"
#include "vmm/vm.h"

namespace snapvm::server {

// Neither can fail: without hints, the first restores are only slower.
void LoadHints(snapshot::Catalog& catalog, vmm::Vmm& vmm);
void SaveHints(snapshot::Catalog& catalog, vmm::Vmm& vmm);

}  // namespace snapvm::server
