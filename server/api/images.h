// The calls on images. snapvm/v1/image.proto says what each does.
#pragma once

#include <functional>
#include <string>

#include "server/access/requests.h"
#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/helper/process.h"
#include "server/images/builder_slots.h"
#include "server/images/image_builder.h"
#include "server/images/image_upload.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class ImageApi {
 public:
  ImageApi(Database& db, Requests& requests, SessionRegistry& sessions, HelperLauncher& helpers,
           StoredBytes& stored_bytes)
      : db_(db),
        requests_(requests),
        sessions_(sessions),
        helpers_(helpers),
        stored_bytes_(stored_bytes) {}

  StatusOr<v1::Image> Import(const Caller& caller, const StreamReader<v1::ImportImageRequest>& read,
                             const BuildWatcher& watcher);
  StatusOr<v1::Image> Commit(const Caller& caller, const v1::CommitImageRequest& in,
                             const BuildWatcher& watcher);
  // Import, for an archive that `produce` adds to the upload. The name is reserved before that
  // runs.
  StatusOr<v1::Image> ImportFrom(v1::ImportImageRequest::Start start, const Request& request,
                                 const BuildWatcher& watcher,
                                 const std::function<Status(ImageUpload&)>& produce);
  StatusOr<v1::Image> Rename(const Caller& caller, const v1::RenameImageRequest& in);
  Status Get(const Caller& caller, const v1::GetImageRequest& in, v1::Image& out);
  Status List(const Caller& caller, const v1::ListImagesRequest& in, v1::ListImagesResponse& out);
  Status Delete(const Caller& caller, const v1::DeleteImageRequest& in);

 private:
  // Runs `make` with `watcher`, and counts what it takes against the caller's quota.
  StatusOr<v1::Image> UnderQuota(
      const Caller& caller, BuildWatcher watcher,
      const std::function<StatusOr<v1::Image>(const BuildWatcher&)>& make);
  StatusOr<v1::Image> MadeEarlier(const Request& request);
  // The full name of an image that the caller may change.
  StatusOr<std::string> FindOwn(const Caller& caller, const std::string& name);

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  HelperLauncher& helpers_;
  StoredBytes& stored_bytes_;
  BuilderSlots builders_;
};

}  // namespace snapvm::server
