// What the networks of all guests share.
#pragma once

#include <memory>

#include "server/egress/options.h"

namespace snapvm::server {

class Egress;

StatusOr<std::shared_ptr<Egress>> StartEgress(const EgressOptions& options);

}  // namespace snapvm::server
