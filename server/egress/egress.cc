#include "server/egress/egress.h"

namespace snapvm::server {

// UNWRITTEN
StatusOr<std::shared_ptr<Egress>> StartEgress(const EgressOptions&) { return nullptr; }

}  // namespace snapvm::server
