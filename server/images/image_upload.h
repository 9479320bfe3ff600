// An image on its way in.
#pragma once

#include <string>
#include <vector>

#include "server/core/lease.h"
#include "server/helper/process.h"
#include "server/images/image_builder.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "vmm/vm.h"

namespace snapvm::server {

// Gathers the parts of an ImportImage call, then makes the image. Dropping it leaves nothing.
class ImageUpload {
 public:
  // Reserves the name, so that a long upload is not refused at its end.
  static StatusOr<ImageUpload> Begin(Database& db, HelperLauncher& helpers,
                                     const v1::ImportImageRequest::Start& start);

  // Takes a piece of the kernel, of a module or of the archive.
  Status Add(const v1::ImportImageRequest& part);

  StatusOr<v1::Image> Finish(const Request& request, const BuildWatcher& watcher);

 private:
  ImageUpload(Database& db, HelperLauncher& helpers, v1::ImportImageRequest::Start start,
              Lease name, Fd archive)
      : db_(db),
        helpers_(helpers),
        start_(std::move(start)),
        name_(std::move(name)),
        archive_(std::move(archive)) {}

  Status AddModule(const v1::ImportImageRequest::ModuleData& piece);
  StatusOr<records::Kernel> StoreKernel();
  StatusOr<records::Kernel> NewestKernel();

  Database& db_;
  HelperLauncher& helpers_;
  v1::ImportImageRequest::Start start_;
  Lease name_;
  Fd archive_;
  uint64_t archive_bytes_ = 0;
  std::string kernel_;
  std::vector<vmm::KernelModule> modules_;
  uint64_t module_bytes_ = 0;
};

}  // namespace snapvm::server
