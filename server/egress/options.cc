#include "server/egress/options.h"

namespace snapvm::server {

// UNWRITTEN
Status AddResolver(const std::string&, EgressOptions&) { return OkStatus(); }
Status AddHost(const std::string&, EgressOptions&) { return OkStatus(); }

}  // namespace snapvm::server
