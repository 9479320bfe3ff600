// An image on its way to the daemon.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/v1/image.pb.h"

namespace snapvm {

// Write the kernel (optional), its boot modules, the archive of all its modules and the image's
// archive, in that order, then Finish. Each write appends data of any size. A refusal by the daemon
// may show only in a later call. For one thread at a time. Destruction without Finish leaves no
// image.
class ImageUpload {
 public:
  ImageUpload(ImageUpload&&) noexcept;
  ImageUpload& operator=(ImageUpload&&) noexcept;
  ~ImageUpload();

  absl::Status WriteKernel(std::string_view data);
  absl::Status WriteModule(const std::string& name, std::string_view data);
  absl::Status WriteModuleArchive(std::string_view data);
  absl::Status WriteArchive(std::string_view data);

  // Waits for the daemon to make the image.
  absl::StatusOr<v1::Image> Finish(
      const std::function<void(const v1::Progress&)>& on_progress = nullptr);

 private:
  friend class Client;
  struct Impl;
  explicit ImageUpload(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace snapvm
