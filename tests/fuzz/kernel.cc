// A kernel and its modules. The parts are the image, the module virtio_blk and the module virtio.

#include "clients/cli/image/kernel.h"

#include <elf.h>

#include <algorithm>

#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::kernel_target {
namespace {

template <typename Record>
std::string BytesOf(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

bool Run(std::string_view input) {
  std::vector<std::string> parts = Parts(input);
  parts.resize(3);
  const std::string image = ScratchDirectory() + "/boot/vmlinuz";
  WriteFile(image, parts[0]);
  WriteFile(ScratchDirectory() + "/lib/modules/6.1/virtio_blk.ko", parts[1]);
  WriteFile(ScratchDirectory() + "/lib/modules/6.1/virtio.ko", parts[2]);
  const StatusOr<cli::Kernel> kernel = cli::LoadKernel(image);
  if (!kernel.ok()) return false;
  // Each module comes once, and after what it depends on, even if that depends on it.
  SNAPVM_CHECK(kernel->image == parts[0] && kernel->modules.size() <= 2);
  SNAPVM_CHECK(kernel->modules.empty() || kernel->modules.back().name == "virtio_blk.ko");
  return kernel->modules.size() == 2;
}

std::string Module(const std::string& depends) {
  constexpr size_t kText = sizeof(Elf64_Ehdr) + sizeof(Elf64_Shdr);
  const std::string text = std::string(".modinfo") + '\0' + "depends=" + depends;
  Elf64_Ehdr header{.e_shoff = sizeof header, .e_shnum = 1};
  std::copy_n(ELFMAG, SELFMAG, header.e_ident);
  return BytesOf(header) + BytesOf(Elf64_Shdr{.sh_offset = kText, .sh_size = text.size()}) + text;
}

Inputs Seeds() {
  std::string image(0x240, '\0');
  image.replace(0x202, 4, "HdrS");
  image[0x20e] = 0x40;
  image[0x236] = 1;
  return {Join({image + "6.1 (a builder)", Module("virtio"), Module("")})};
}

const bool kRegistered = Register({"kernel", Run, Seeds, 2048});

}  // namespace
}  // namespace snapvm::fuzz::kernel_target
