#include "server/images/image_upload.h"

#include <utility>

#include "server/core/validation.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "snapshot/import/limits.h"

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
                                         const v1::ImportImageRequest::Start& start,
                                         BuildWatcher watcher) {
  // Whether the archive has an entrypoint is not known yet.
  v1::ImageConfig config = start.config();
  config.add_entrypoint();
  RETURN_IF_ERROR(ApplyImageOptions(config, start.options()).status());
  ASSIGN_OR_RETURN(Lease name, ReserveImageName(db, start.name(), start.options().replace()));
  return ImageUpload(db, helpers, start, std::move(watcher), std::move(name));
}

Status ImageUpload::Add(const v1::ImportImageRequest& part) {
  // QEMU reads a kernel before its jail has closed.
  if (!part.has_archive_data() && !OwnerOfImage(start_.name()).empty()) {
    return Error(
        v1::NOT_PERMITTED,
        "only an admin can choose a kernel; an agent's image gets that of the newest shared image");
  }
  switch (part.part_case()) {
    case v1::ImportImageRequest::kKernelData:
      kernel_ += part.kernel_data();
      return CheckSize("the kernel", kernel_.size(), kMaxKernelBytes);
    case v1::ImportImageRequest::kModuleData:
      return AddModule(part.module_data());
    case v1::ImportImageRequest::kModuleArchiveData:
      return Append(module_archive_, part.module_archive_data(), "the archive of modules", kGiB);
    case v1::ImportImageRequest::kArchiveData:
      return Append(archive_, part.archive_data(), "the archive",
                    snapshot::ImportLimits().archive_bytes);
    default:
      return Error(v1::INVALID_REQUEST, "a message of the upload is out of order");
  }
}

Status ImageUpload::Append(ScratchFile& scratch, const std::string& data, const char* what,
                           uint64_t limit) {
  if (!scratch.file.valid()) {
    ASSIGN_OR_RETURN(scratch.file, MakeScratchFile(db_.scratch_directory()));
  }
  const uint64_t offset = std::exchange(scratch.bytes, scratch.bytes + data.size());
  RETURN_IF_ERROR(CheckSize(what, scratch.bytes, limit));
  if (watcher_.scratch) RETURN_IF_ERROR(watcher_.scratch(archive_.bytes));
  RETURN_IF_ERROR(storage::CheckScratchSpace(db_.scratch_directory(), data.size()));
  return WriteAllAt(scratch.file.get(), data, offset);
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

StatusOr<v1::Image> ImageUpload::Finish(const Request& request) {
  using Source = ImageBuilder::Source;
  records::System system;
  records::Image image;
  Source modules = Source::OfFile(module_archive_.file.get(), module_archive_.bytes);
  PinnedImage lender;
  if (kernel_.empty()) {
    if (!modules_.empty() || modules.size_bytes > 0) {
      return Error(v1::INVALID_REQUEST, "modules were sent without a kernel");
    }
    ASSIGN_OR_RETURN(lender, PinNewestKernel(db_));
    RETURN_IF_ERROR(snapshot::ReadBlob(db_.volumes(), lender.record.system(), system));
    if (lender.record.has_module_archive()) {
      *image.mutable_module_archive() = lender.record.module_archive();
      ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(image.module_archive()));
      modules = Source::OfVolume(db_.volumes(), volume);
    }
  } else {
    ASSIGN_OR_RETURN(*system.mutable_kernel()->mutable_release(), KernelRelease(kernel_));
  }
  BuildWatcher watcher = watcher_;
  if (watcher.scratch)
    watcher.scratch = [&](uint64_t bytes) { return watcher_.scratch(archive_.bytes + bytes); };
  const ImageBuilder builder(helpers_, db_.scratch_directory(), watcher);
  ASSIGN_OR_RETURN(BuiltDisk imported,
                   builder.FromArchive(Source::OfFile(archive_.file.get(), archive_.bytes),
                                       start_.reference(), modules));
  archive_ = {};
  imported.config.MergeFrom(start_.config());
  ASSIGN_OR_RETURN(*system.mutable_config(), ApplyImageOptions(imported.config, start_.options()));

  // Nothing goes into the store until the archive has passed every check.
  const storage::Guard guard = db_.store().TakeGuard();
  if (!kernel_.empty()) RETURN_IF_ERROR(StoreKernel(*system.mutable_kernel(), image));
  ASSIGN_OR_RETURN(const snapshot::Volume disk, builder.Store(db_.volumes(), imported));
  *image.mutable_disk() = snapshot::ToRecord(disk);
  image.mutable_info()->set_name(start_.name());
  image.mutable_info()->set_source(Printable(start_.source(), 300));
  *image.mutable_info()->mutable_labels() = start_.options().labels();
  return AddImage(db_, std::move(image), system, request);
}

Status ImageUpload::StoreKernel(records::Kernel& kernel, records::Image& image) {
  ASSIGN_OR_RETURN(*kernel.mutable_image(), snapshot::WriteBlob(db_.volumes(), kernel_));
  for (const vmm::KernelModule& module : modules_) {
    records::Kernel::Module& stored = *kernel.add_modules();
    stored.set_name(module.name);
    ASSIGN_OR_RETURN(*stored.mutable_content(), snapshot::WriteBlob(db_.volumes(), module.content));
  }
  if (module_archive_.bytes == 0) return OkStatus();
  ASSIGN_OR_RETURN(
      const snapshot::Volume archive,
      snapshot::WriteFileAsVolume(db_.volumes(), module_archive_.file.get(), module_archive_.bytes,
                                  [](uint64_t) { return OkStatus(); }));
  *image.mutable_module_archive() = snapshot::ToRecord(archive);
  return OkStatus();
}

}  // namespace snapvm::server
