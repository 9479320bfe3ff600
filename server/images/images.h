// Images on record, and the booted snapshots that their sessions start from.
#pragma once

#include <string>

#include "server/core/caller.h"
#include "server/helper/process.h"
#include "server/images/image_builder.h"
#include "server/machine/launcher.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/snapshots.h"

namespace snapvm::server {

// IMAGE_NOT_FOUND if there is none.
StatusOr<records::Image> FindImage(Database& db, const std::string& name);

// An image with a snapshot holds all that its session ever had in memory or on disk. Only admins
// and the tokens that it names may start it: NOT_PERMITTED.
Status CheckMayStart(const Caller& caller, const v1::Image& image);

// An agent learns nothing of the sessions and tokens of others.
v1::Image DescribeImage(const Caller& caller, v1::Image image);

// An image whose pages stay while this is held, even if it is removed.
struct PinnedImage {
  records::Image record;
  snapshot::Pin pin;
};

StatusOr<PinnedImage> PinImage(Database& db, const std::string& name);

// The image, running on `machine`. Boots it if nobody has yet, with this VMM and agent.
StatusOr<LockedSnapshot> BootedSnapshot(Database& db, GuestLauncher& launcher,
                                        const records::Image& image, const v1::Machine& machine);

// Puts a new image on record, under a name that is reserved. Fills in what follows from its parts.
StatusOr<v1::Image> AddImage(Database& db, v1::Image info, const records::Volume& disk,
                             const records::System& system, const Request& request);

// What can be refused before a snapshot is taken for it.
Status CheckCommit(Database& db, const v1::CommitImageRequest& commit);

// Makes an image of a snapshot, under a name that is reserved. `commit` has passed CheckCommit.
StatusOr<v1::Image> CommitImage(Database& db, HelperLauncher& helpers,
                                const v1::CommitImageRequest& commit,
                                const LockedSnapshot& snapshot, const Request& request,
                                const BuildWatcher& watcher);

Status DeleteImage(Database& db, const std::string& name, const Request& request);

}  // namespace snapvm::server
