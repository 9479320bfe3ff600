#include "server/disk/readers.h"

namespace snapvm::server {

// UNWRITTEN
StatusOr<std::shared_ptr<DiskReaders>> OpenDiskReaders(Context&, const vmm::jail::Options&) {
  return nullptr;
}

}  // namespace snapvm::server
