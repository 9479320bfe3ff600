// The calls on images. snapvm/v1/image.proto says what each does.
#pragma once

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/helper/process.h"
#include "server/images/image_builder.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class ImageApi {
 public:
  ImageApi(Database& db, Requests& requests, SessionRegistry& sessions, HelperLauncher& helpers)
      : db_(db), requests_(requests), sessions_(sessions), helpers_(helpers) {}

  StatusOr<v1::Image> Import(const Caller& caller, const StreamReader<v1::ImportImageRequest>& read,
                             const BuildWatcher& watcher);
  StatusOr<v1::Image> Commit(const Caller& caller, const v1::CommitImageRequest& in,
                             const BuildWatcher& watcher);
  Status Get(const Caller& caller, const v1::GetImageRequest& in, v1::Image& out);
  Status List(const Caller& caller, const v1::ListImagesRequest& in, v1::ListImagesResponse& out);
  Status Delete(const Caller& caller, const v1::DeleteImageRequest& in);

 private:
  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  HelperLauncher& helpers_;
};

}  // namespace snapvm::server
