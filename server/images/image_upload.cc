#include "server/images/image_upload.h"

#include "proto/times.h"
#include "server/core/validation.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "snapshot/import/limits.h"
#include "snapshot/roots.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kMaxKernelBytes = 128 * kMiB;
constexpr uint64_t kMaxModuleBytes = 64 * kMiB;
constexpr size_t kMaxModules = 64;

// From the setup header, as the kernel's Documentation/arch/x86/boot.rst lays it out.
StatusOr<std::string> KernelRelease(std::string_view kernel) {
  constexpr size_t kSetup = 0x200;
  constexpr size_t kMagic = 0x202;
  constexpr size_t kVersionPointer = 0x20e;
  constexpr size_t kLoadFlags = 0x236;
  if (kernel.size() < 64 * kKiB + kSetup || kernel.substr(kMagic, 4) != "HdrS" ||
      (kernel[kLoadFlags] & 1) == 0) {
    return Error(v1::IMAGE_INVALID, "the kernel is not an x86-64 bzImage");
  }
  const auto byte = [&](size_t at) { return size_t{static_cast<uint8_t>(kernel[at])}; };
  const std::string_view version =
      kernel.substr(kSetup + (byte(kVersionPointer) | byte(kVersionPointer + 1) << 8), 64);
  return Printable(version.substr(0, version.find_first_of(std::string_view(" \0", 2))));
}

}  // namespace

StatusOr<ImageUpload> ImageUpload::Begin(Database& db, HelperLauncher& helpers,
                                         const v1::ImportImageRequest::Start& start) {
  RETURN_IF_ERROR(CheckImageConfig(start.config()));
  ASSIGN_OR_RETURN(Lease name, ReserveImageName(db, start.name()));
  ASSIGN_OR_RETURN(Fd archive, MakeScratchFile(db.scratch_directory()));
  return ImageUpload(db, helpers, start, std::move(name), std::move(archive));
}

Status ImageUpload::Add(const v1::ImportImageRequest& part) {
  switch (part.part_case()) {
    case v1::ImportImageRequest::kKernelData:
      kernel_ += part.kernel_data();
      return CheckSize("the kernel", kernel_.size(), kMaxKernelBytes);
    case v1::ImportImageRequest::kModuleData:
      return AddModule(part.module_data());
    case v1::ImportImageRequest::kArchiveData: {
      const uint64_t offset = archive_bytes_;
      archive_bytes_ += part.archive_data().size();
      RETURN_IF_ERROR(
          CheckSize("the archive", archive_bytes_, snapshot::ImportLimits().archive_bytes));
      RETURN_IF_ERROR(
          storage::CheckScratchSpace(db_.scratch_directory(), part.archive_data().size()));
      return WriteAllAt(archive_.get(), part.archive_data(), offset);
    }
    default:
      return Error(v1::INVALID_REQUEST, "a message of the upload is out of order");
  }
}

Status ImageUpload::AddModule(const v1::ImportImageRequest::ModuleData& piece) {
  if (modules_.empty() || modules_.back().name != piece.name()) {
    RETURN_IF_ERROR(CheckName("module", piece.name()));
    if (modules_.size() == kMaxModules) {
      return Error(v1::LIMIT_EXCEEDED, Cat("a kernel may have at most ", kMaxModules, " modules"));
    }
    modules_.push_back({piece.name(), ""});
  }
  modules_.back().content += piece.data();
  module_bytes_ += piece.data().size();
  return CheckSize("the set of kernel modules", module_bytes_, kMaxModuleBytes);
}

StatusOr<v1::Image> ImageUpload::Finish(const Request& request, const BuildWatcher& watcher) {
  if (!kernel_.empty()) RETURN_IF_ERROR(KernelRelease(kernel_).status());
  records::System system;
  snapshot::Pin borrowed_kernel;
  if (kernel_.empty()) {
    const storage::Guard guard = db_.store().TakeGuard();
    ASSIGN_OR_RETURN(*system.mutable_kernel(), NewestKernel());
    borrowed_kernel = db_.volumes().pins().Add(snapshot::RootsOf(system));
  }
  const ImageBuilder builder(helpers_, db_.scratch_directory(), watcher);
  ASSIGN_OR_RETURN(const BuiltDisk imported,
                   builder.FromArchive(archive_.get(), archive_bytes_, start_.reference()));
  archive_.Reset();
  *system.mutable_config() = imported.config;
  system.mutable_config()->MergeFrom(start_.config());
  RETURN_IF_ERROR(CheckImageConfig(system.config()));

  // Nothing goes into the store until the archive has passed every check.
  const storage::Guard guard = db_.store().TakeGuard();
  if (!kernel_.empty()) {
    ASSIGN_OR_RETURN(*system.mutable_kernel(), StoreKernel());
  }
  ASSIGN_OR_RETURN(const snapshot::Volume disk, builder.Store(db_.volumes(), imported));
  v1::Image info;
  info.set_name(start_.name());
  info.set_source(Printable(start_.source(), 300));
  return AddImage(db_, std::move(info), snapshot::ToRecord(disk), system, request);
}

StatusOr<records::Kernel> ImageUpload::StoreKernel() {
  records::Kernel kernel;
  ASSIGN_OR_RETURN(*kernel.mutable_release(), KernelRelease(kernel_));
  ASSIGN_OR_RETURN(*kernel.mutable_image(), snapshot::WriteBlob(db_.volumes(), kernel_));
  for (const vmm::KernelModule& module : modules_) {
    records::Kernel::Module& stored = *kernel.add_modules();
    stored.set_name(module.name);
    ASSIGN_OR_RETURN(*stored.mutable_content(), snapshot::WriteBlob(db_.volumes(), module.content));
  }
  return kernel;
}

StatusOr<records::Kernel> ImageUpload::NewestKernel() {
  if (!modules_.empty()) return Error(v1::INVALID_REQUEST, "modules were sent without a kernel");
  std::optional<records::Image> newest;
  RETURN_IF_ERROR(db_.catalog().Scan(
      snapshot::kImages, "", "", [&](std::string_view, const records::Image& image) {
        if (!newest ||
            Between(newest->info().create_time(), image.info().create_time()).count() > 0) {
          newest = image;
        }
        return true;
      }));
  if (!newest) {
    return Error(v1::INVALID_REQUEST, "no kernel was sent, and there is no image to take one from");
  }
  records::System system;
  RETURN_IF_ERROR(snapshot::ReadBlob(db_.volumes(), newest->system(), system));
  return system.kernel();
}

}  // namespace snapvm::server
