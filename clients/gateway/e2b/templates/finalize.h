// What a build does between its last step and its commit.
#pragma once

#include "clients/gateway/e2b/templates/follower.h"
#include "clients/gateway/e2b/templates/workspace.h"

namespace snapvm::gateway {

// Runs FinalizeCommand, and grows the disk from `disk_bytes` until `wanted_mib` of it are free.
Status ConfigureTemplate(const Client& daemon, BuildWorkspace& workspace, uint64_t disk_bytes,
                         uint64_t wanted_mib);

// Runs the start command until it is ready, and puts both commands into `options` for cold boots. A
// plan that has neither keeps the base's.
Status StartTemplate(const BuildPlan& plan, const BuildContext& context,
                     const v1::ImageConfig& base, BuildWorkspace& workspace,
                     BuildFollower& follower, v1::ImageOptions& options);

}  // namespace snapvm::gateway
