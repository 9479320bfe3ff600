// A place for the pages of a throw-away copy, which leaves the daemon's store as it was.
#pragma once

#include <memory>
#include <string>

#include "storage/store.h"

namespace snapvm::server {

// Reads what `base` has, and keeps new objects in a nameless file in `directory` until it is
// destroyed. It takes no records. `base` must outlive it.
StatusOr<std::unique_ptr<storage::Store>> MakeScratchStore(const storage::Store& base,
                                                           const std::string& directory);

}  // namespace snapvm::server
