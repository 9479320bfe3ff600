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
  // Reserves the name, so that a long upload is not refused at its end. `start` has the full one.
  static StatusOr<ImageUpload> Begin(Database& db, HelperLauncher& helpers,
                                     const v1::ImportImageRequest::Start& start,
                                     BuildWatcher watcher);

  // Takes a piece of the kernel, of its modules or of the archive.
  Status Add(const v1::ImportImageRequest& part);

  StatusOr<v1::Image> Finish(const Request& request);

 private:
  struct ScratchFile {
    Fd file;
    uint64_t bytes = 0;
  };

  ImageUpload(Database& db, HelperLauncher& helpers, v1::ImportImageRequest::Start start,
              BuildWatcher watcher, Lease name)
      : db_(db),
        helpers_(helpers),
        start_(std::move(start)),
        watcher_(std::move(watcher)),
        name_(std::move(name)) {}

  Status Append(ScratchFile& scratch, const std::string& data, const char* what, uint64_t limit);
  Status AddModule(const v1::ImportImageRequest::ModuleData& piece);
  Status StoreKernel(records::Kernel& kernel, records::Image& image);

  Database& db_;
  HelperLauncher& helpers_;
  v1::ImportImageRequest::Start start_;
  BuildWatcher watcher_;
  Lease name_;
  ScratchFile archive_;
  ScratchFile module_archive_;
  std::string kernel_;
  std::vector<vmm::KernelModule> modules_;
  uint64_t module_bytes_ = 0;
};

}  // namespace snapvm::server
