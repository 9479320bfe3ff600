#include "vmm/guest/memory/kernel_memory.h"

#include <elf.h>
#include <fcntl.h>

#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::guest {
namespace {

// The kernel's own code is mapped a second time from here on.
constexpr uint64_t kKernelImageAddress = 0xffffffff80000000;

constexpr uint64_t kEntryPresent = 1 << 0;
constexpr uint64_t kEntryHuge = 1 << 7;
constexpr uint64_t kEntryAddress = 0x000ffffffffff000;

template <typename T>
std::span<char> BytesOf(T& object) {
  return {reinterpret_cast<char*>(&object), sizeof object};
}

// The text of the ELF note VMCOREINFO, with a newline before it.
std::string FindInfoNote(std::string_view notes) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr header;
    std::memcpy(&header, notes.data(), sizeof header);
    notes.remove_prefix(sizeof header);
    const size_t size = padded(header.n_namesz) + padded(header.n_descsz);
    if (size > notes.size()) break;
    if (notes.starts_with("VMCOREINFO")) {
      return Cat("\n", notes.substr(padded(header.n_namesz), header.n_descsz));
    }
    notes.remove_prefix(size);
  }
  return {};
}

}  // namespace

StatusOr<KernelMemory> KernelMemory::Open() {
  KernelMemory memory;
  ASSIGN_OR_RETURN(memory.file_, OpenFile("/proc/kcore", O_RDONLY));
  const int file = memory.file_.get();
  Elf64_Ehdr header{};
  RETURN_IF_ERROR(ReadExactlyAt(file, BytesOf(header), 0));
  std::vector<Elf64_Phdr> parts(header.e_phnum);
  RETURN_IF_ERROR(ReadExactlyAt(
      file, {reinterpret_cast<char*>(parts.data()), parts.size() * sizeof(Elf64_Phdr)},
      header.e_phoff));
  for (const Elf64_Phdr& part : parts) {
    if (part.p_type == PT_NOTE && part.p_filesz <= kMiB) {
      std::string notes(part.p_filesz, '\0');
      RETURN_IF_ERROR(ReadExactlyAt(file, notes, part.p_offset));
      memory.info_ = FindInfoNote(notes);
    }
    if (part.p_type != PT_LOAD) continue;
    memory.segments_.push_back({{part.p_vaddr, part.p_filesz}, part.p_offset});
    if (part.p_paddr == UINT64_MAX || part.p_vaddr >= kKernelImageAddress) continue;
    memory.direct_map_ = part.p_vaddr - part.p_paddr;
    memory.ram_.push_back({part.p_paddr, part.p_filesz});
  }
  memory.ram_ = JoinExtents(std::move(memory.ram_), 0);
  if (memory.ram_.empty()) return absl::NotFoundError("/proc/kcore has no memory");
  return memory;
}

StatusOr<uint64_t> KernelMemory::Info(std::string_view name) const {
  const std::string key = Cat("\n", name, "=");
  const size_t at = info_.find(key);
  if (at == std::string::npos) return absl::NotFoundError(Cat("VMCOREINFO has no ", name));
  // A negative number wraps round, as the kernel's own did.
  return std::strtoull(&info_[at + key.size()], nullptr, name.starts_with("SYMBOL") ? 16 : 10);
}

Status KernelMemory::Read(uint64_t virtual_address, std::span<char> buffer) const {
  for (const auto& [addresses, file_offset] : segments_) {
    const uint64_t skip = virtual_address - addresses.offset;
    if (skip < addresses.size && buffer.size() <= addresses.size - skip) {
      return Annotate(ReadExactlyAt(file_.get(), buffer, file_offset + skip), "read /proc/kcore");
    }
  }
  return absl::OutOfRangeError("/proc/kcore lacks an address that the kernel refers to");
}

StatusOr<uint64_t> KernelMemory::ReadWord(uint64_t virtual_address) const {
  uint64_t word = 0;
  RETURN_IF_ERROR(Read(virtual_address, BytesOf(word)));
  return word;
}

StatusOr<Extent> KernelMemory::Translate(uint64_t virtual_address) const {
  ASSIGN_OR_RETURN(uint64_t table, Info("SYMBOL(init_top_pgt)"));
  const int levels = Info("NUMBER(pgtable_l5_enabled)").value_or(0) != 0 ? 5 : 4;
  for (int level = levels;; --level) {
    const uint64_t span = uint64_t{kPageBytes} << (9 * (level - 1));
    ASSIGN_OR_RETURN(const uint64_t entry, ReadWord(table + virtual_address / span % 512 * 8));
    if ((entry & kEntryPresent) == 0) {
      return absl::NotFoundError("the kernel has not mapped an address that it refers to");
    }
    if (level == 1 || (entry & kEntryHuge) != 0) {
      const uint64_t skip = virtual_address % span;
      return Extent{(entry & kEntryAddress) / span * span + skip, span - skip};
    }
    table = direct_map_ + (entry & kEntryAddress);
  }
}

}  // namespace snapvm::guest
