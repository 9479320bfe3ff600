// How much of the store one owner's sessions take.
#pragma once

#include <string>

#include "storage/store.h"
#include "storage/upkeep.h"

namespace snapvm::server {

// The records of its sessions, removed ones too, and each object that they name once, less those of
// the images that they began from. What others have stored makes no difference.
StatusOr<uint64_t> StoredBytesOf(storage::Store& store, const std::string& owner,
                                 const storage::Progress& progress);

}  // namespace snapvm::server
