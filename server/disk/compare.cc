#include "server/disk/compare.h"

namespace snapvm::server {

// UNWRITTEN
Status CompareDisks(Context&, const DiskAccess&, const DiskComparison&,
                    const std::function<Status(v1::DiffDisksResponse&)>&) {
  return absl::UnimplementedError("UNWRITTEN");
}

}  // namespace snapvm::server
