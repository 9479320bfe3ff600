#include "clients/cli/image/kernel.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/image/module_archive.h"
#include "clients/cli/image/tar.h"

namespace snapvm::cli {
namespace {

namespace fs = std::filesystem;

struct Driver {
  const char* module;
  bool required;
};

// ext4 asks for crc32c by name at run time, so its `depends` does not list it.
constexpr Driver kDrivers[] = {{"virtio_mmio", true},    {"virtio_blk", true},
                               {"virtio_console", true}, {"crc32c_generic", false},
                               {"ext4", true},           {"virtio_net", false}};

template <typename T>
std::optional<T> ReadAt(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || sizeof(T) > bytes.size() - offset) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::string_view From(std::string_view bytes, uint64_t offset) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()));
}

// The offsets are those of the x86 boot protocol.
StatusOr<std::string> ReleaseOf(std::string_view image) {
  constexpr uint16_t kIs64Bit = 1;
  if (!From(image, 0x202).starts_with("HdrS") ||
      (ReadAt<uint16_t>(image, 0x236).value_or(0) & kIs64Bit) == 0) {
    return absl::InvalidArgumentError(
        "it is neither an x86-64 bzImage, such as /boot/vmlinuz-*, nor a kernel's .deb");
  }
  const std::string_view version = From(image, 0x200 + ReadAt<uint16_t>(image, 0x20e).value_or(0));
  return std::string(version.substr(0, version.find_first_of(std::string_view(" /\0", 3))));
}

// No value if `module` is not an ELF file with such a section.
std::optional<std::string_view> ModuleInfo(std::string_view module) {
  const auto header = ReadAt<Elf64_Ehdr>(module, 0);
  if (!header || !module.starts_with(ELFMAG)) return std::nullopt;
  const auto section = [&](size_t index) {
    return ReadAt<Elf64_Shdr>(module, header->e_shoff + index * sizeof(Elf64_Shdr))
        .value_or(Elf64_Shdr{});
  };
  const std::string_view names = From(module, section(header->e_shstrndx).sh_offset);
  for (size_t i = 0; i < header->e_shnum; ++i) {
    const std::string_view name = From(names, section(i).sh_name);
    if (name.substr(0, name.find('\0')) == ".modinfo") {
      return From(module, section(i).sh_offset).substr(0, section(i).sh_size);
    }
  }
  return std::nullopt;
}

// "kernel/arch/crc32c-intel.ko.xz" is the module "crc32c_intel".
std::string ModuleName(std::string_view path) {
  std::string name(path.substr(path.rfind('/') + 1));
  std::replace(name.begin(), name.end(), '-', '_');
  return name.substr(0, name.find('.'));
}

// One lib/modules/RELEASE. A package has no modules.dep: that is made when it is installed.
class ModuleDirectory {
 public:
  explicit ModuleDirectory(const fs::path& directory) : directory_(directory) {
    for (const fs::path& path : FindModules(directory))
      paths_.emplace(ModuleName(path.string()), path);
    const StatusOr<std::string> list = ReadFile(directory / "modules.builtin", 16 * kMiB);
    knows_built_in_ = list.ok();
    const std::string lines = list.value_or("");
    for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
      settled_.insert(ModuleName(ToStd(line)));
    }
  }

  Status AddDrivers(Kernel& kernel) {
    for (const Driver& driver : kDrivers) {
      if (paths_.contains(driver.module) || (driver.required && knows_built_in_)) {
        RETURN_IF_ERROR(Add(driver.module, kernel));
      }
    }
    return OkStatus();
  }

 private:
  Status Add(const std::string& name, Kernel& kernel) {
    if (!settled_.insert(name).second) return OkStatus();
    const auto path = paths_.find(name);
    if (path == paths_.end()) {
      return absl::NotFoundError(Cat("the driver ", Quoted(name), " is neither built in nor in ",
                                     Quoted(directory_), "; use a kernel that has it"));
    }
    ASSIGN_OR_RETURN(std::string bytes, ReadDecompressed(path->second, kMaxModuleBytes));
    const std::optional<std::string_view> info = ModuleInfo(bytes);
    if (!info) return absl::InvalidArgumentError(Cat(Quoted(path->second), " is not a module"));
    for (absl::string_view field : absl::StrSplit(ToAbsl(*info), '\0')) {
      if (!absl::ConsumePrefix(&field, "depends=")) continue;
      for (const absl::string_view needed : absl::StrSplit(field, ',', absl::SkipEmpty())) {
        RETURN_IF_ERROR(Add(ModuleName(ToStd(needed)), kernel));
      }
    }
    kernel.modules.push_back({name + ".ko", std::move(bytes)});
    return OkStatus();
  }

  std::string directory_;
  std::map<std::string, std::string> paths_;
  std::set<std::string> settled_;  // Built in, or added already.
  bool knows_built_in_ = false;
};

// Takes the modules from the first of `roots` that has them. Makes a workspace if given none.
StatusOr<Kernel> WithModules(const Workspace* workspace, std::string image,
                             const std::vector<fs::path>& roots) {
  ASSIGN_OR_RETURN(const std::string release, ReleaseOf(image));
  Kernel kernel{.image = std::move(image)};
  for (const fs::path& root : roots) {
    for (const char* place : {"lib/modules", "usr/lib/modules"}) {
      std::error_code ignored;
      if (!fs::is_directory(root / place / release, ignored)) continue;
      RETURN_IF_ERROR(ModuleDirectory(root / place / release).AddDrivers(kernel));
      ASSIGN_OR_RETURN(const auto own,
                       workspace != nullptr ? std::unique_ptr<Workspace>() : Workspace::Create());
      ASSIGN_OR_RETURN(kernel.module_archive,
                       MakeModuleArchive(own ? *own : *workspace, root / place / release));
      return kernel;
    }
  }
  return kernel;
}

StatusOr<Kernel> LoadDirectory(const Workspace* workspace, const fs::path& directory) {
  std::vector<std::string> images;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(directory / "boot", ignored)) {
    if (file.path().filename().string().starts_with("vmlinuz-")) images.push_back(file.path());
  }
  if (images.size() != 1) {
    return absl::InvalidArgumentError(
        Cat("it has ", images.size(), " files named boot/vmlinuz-*; name the one bzImage to use"));
  }
  ASSIGN_OR_RETURN(std::string image, ReadFile(images.front(), kMaxKernelBytes));
  return WithModules(workspace, std::move(image), {directory});
}

StatusOr<Kernel> LoadFile(const fs::path& path) {
  if (path.extension() != ".deb") {
    ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxKernelBytes));
    if (!bytes.starts_with("!<arch>\n")) {
      return WithModules(nullptr, std::move(bytes),
                         {path.parent_path(), path.parent_path().parent_path()});
    }
  }
  ASSIGN_OR_RETURN(const auto workspace, Workspace::Create());
  return LoadKernelPackage(*workspace, path);
}

}  // namespace

StatusOr<Kernel> LoadKernelPackage(const Workspace& workspace, const std::string& package) {
  const std::string directory = workspace.path() + "/unpacked";
  RETURN_IF_ERROR(
      workspace.Run({.argv = {"dpkg-deb", "--extract", package, directory}, .package = "dpkg"})
          .status());
  return LoadDirectory(&workspace, directory);
}

StatusOr<Kernel> LoadKernel(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) return ErrnoError(error.value(), Cat("the kernel ", Quoted(path)));
  StatusOr<Kernel> kernel =
      fs::is_directory(real, error) ? LoadDirectory(nullptr, real) : LoadFile(real);
  if (!kernel.ok()) return Annotate(kernel.status(), Cat("the kernel ", Quoted(path)));
  return kernel;
}

}  // namespace snapvm::cli
