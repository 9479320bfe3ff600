// The "newc" format, after the kernel's Documentation/driver-api/early-userspace/buffer-format.rst.

#include "vmm/initramfs.h"

#include <sys/stat.h>

#include "absl/strings/str_format.h"

namespace snapvm::vmm {
namespace {

void Append(std::string& archive, const std::string& name, uint32_t mode,
            std::string_view content = "", uint32_t major = 0, uint32_t minor = 0) {
  const auto pad = [&archive] { archive.append(-archive.size() % 4, '\0'); };
  // Inode, mode, owner, group, links, time, size, the holding device, this device, name, checksum.
  const size_t fields[] = {0, mode, 0, 0, 1, 0, content.size(), 0, 0, major, minor, name.size() + 1,
                           0};
  archive += "070701";
  for (const size_t field : fields) absl::StrAppendFormat(&archive, "%08x", field);
  archive.append(name).push_back('\0');
  pad();
  archive += content;
  pad();
}

}  // namespace

std::string MakeInitramfs(std::string_view agent, const std::vector<KernelModule>& modules) {
  std::string archive;
  Append(archive, "init", S_IFREG | 0755, agent);
  Append(archive, "dev", S_IFDIR | 0755);
  Append(archive, "dev/console", S_IFCHR | 0600, "", 5, 1);
  Append(archive, "modules", S_IFDIR | 0755);
  for (size_t i = 0; i < modules.size(); ++i) {
    Append(archive, absl::StrFormat("modules/%02d-%s", i, modules[i].name), S_IFREG | 0644,
           modules[i].content);
  }
  Append(archive, "TRAILER!!!", 0);
  return archive;
}

}  // namespace snapvm::vmm
