// Images on record, and who may see them.
#pragma once

#include <string>

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/tables.h"

namespace snapvm::server {

// The token of a private image, or "" for a shared one.
std::string OwnerOfImage(const std::string& name);

// The full name of the image that `caller` makes, changes or removes under `name`.
StatusOr<std::string> OwnImageName(const Caller& caller, const std::string& name);

// For an agent, its own image of that name, or else the shared one. IMAGE_NOT_FOUND if there is
// none.
StatusOr<records::Image> FindImage(Database& db, const Caller& caller, const std::string& name);

// An image with a snapshot holds all that its session ever had in memory or on disk. Only its
// owner, admins and the tokens that it names may start it: NOT_PERMITTED.
Status CheckMayStart(const Caller& caller, const v1::Image& image);

// An agent learns nothing of the sessions and tokens of others.
v1::Image DescribeImage(const Caller& caller, v1::Image image);

// An image whose pages stay while this is held, even if it is removed.
struct PinnedImage {
  records::Image record;
  snapshot::Pin pin;
};

StatusOr<PinnedImage> PinImage(Database& db, const Caller& caller, const std::string& name);

// The shared image whose kernel others take: the newest that has its modules, or else the newest.
StatusOr<PinnedImage> PinNewestKernel(Database& db);

// Puts a new image on record, under a name that is reserved, in the place of any that has it.
// `image` has its `info` and `disk`, and perhaps its `module_archive`. The rest is filled in.
StatusOr<v1::Image> AddImage(Database& db, records::Image image, const records::System& system,
                             const Request& request);

// These take full names.
StatusOr<v1::Image> RenameImage(Database& db, const std::string& name, const std::string& new_name,
                                bool replace, bool keep_old_name, const Request& request);
Status DeleteImage(Database& db, const std::string& name, const Request& request);

}  // namespace snapvm::server
