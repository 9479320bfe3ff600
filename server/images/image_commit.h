// Making an image of a snapshot.
#pragma once

#include <string>

#include "server/core/caller.h"
#include "server/helper/process.h"
#include "server/images/image_builder.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/snapshots.h"

namespace snapvm::server {

// What can be refused before a snapshot is taken for it.
Status CheckCommit(Database& db, const Caller& caller, const v1::CommitImageRequest& commit);

// `commit` has passed CheckCommit, and has the image's full name, which is reserved.
StatusOr<v1::Image> CommitImage(Database& db, HelperLauncher& helpers,
                                const v1::CommitImageRequest& commit,
                                const LockedSnapshot& snapshot, const Request& request,
                                const BuildWatcher& watcher);

}  // namespace snapvm::server
