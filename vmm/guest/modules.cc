// The index files are those that depmod(8) writes.
#include "vmm/guest/modules.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <lzma.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

constexpr size_t kMaxIndexBytes = 16 * kMiB;
constexpr size_t kMaxModuleBytes = 64 * kMiB;

std::string ModulePath(std::string_view name) {
  utsname system{};
  uname(&system);
  return Cat("/lib/modules/", system.release, "/", name);
}

std::string WithUnderscores(std::string name) {
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

// "kernel/fs/nls/nls-utf8.ko.xz" is the module "nls_utf8".
std::string NameOfModule(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return WithUnderscores(std::string(path.substr(0, path.find('.'))));
}

// Empty if it is damaged.
std::string Unxz(const std::string& packed) {
  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_ret result = lzma_stream_decoder(&stream, UINT64_MAX, 0);
  stream.next_in = reinterpret_cast<const uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string plain;
  while (result == LZMA_OK && plain.size() < kMaxModuleBytes) {
    plain.resize(plain.size() + 256 * kKiB);
    stream.next_out = reinterpret_cast<uint8_t*>(plain.data()) + stream.total_out;
    stream.avail_out = plain.size() - stream.total_out;
    result = lzma_code(&stream, LZMA_FINISH);
  }
  plain.resize(result == LZMA_STREAM_END ? stream.total_out : 0);
  lzma_end(&stream);
  return plain;
}

bool InsertModule(const std::string& path) {
  if (ReadSetting(AT_FDCWD, Cat("/sys/module/", NameOfModule(path), "/initstate").c_str()) ==
      "live\n") {
    return true;
  }
  std::string module = ReadRegularFile(ModulePath(path), kMaxModuleBytes);
  if (path.ends_with(".xz")) module = Unxz(module);
  return syscall(SYS_init_module, module.data(), module.size(), "") == 0 || errno == EEXIST;
}

// A line of modules.dep has a module, and then all that it needs, the first to load last.
bool LoadByName(const std::string& dependencies, const std::string& name) {
  for (const absl::string_view line : absl::StrSplit(dependencies, '\n')) {
    if (NameOfModule(ToStd(line.substr(0, line.find(':')))) != name) continue;
    const std::vector<std::string> paths =
        absl::StrSplit(line, absl::ByAnyChar(": "), absl::SkipEmpty());
    return !paths.empty() && std::all_of(paths.rbegin(), paths.rend(), InsertModule);
  }
  return false;
}

// A line of modules.devname is like "tun net/tun c10:200".
void MakeModuleDevice(absl::string_view line) {
  const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" :"));
  unsigned major = 0;
  unsigned minor = 0;
  if (words.size() != 4 || !words[2].starts_with('c') ||
      !absl::SimpleAtoi(words[2].substr(1), &major) || !absl::SimpleAtoi(words[3], &minor)) {
    return;
  }
  const std::filesystem::path path = "/dev/" + words[1];
  mkdir(path.parent_path().c_str(), 0755);
  mknod(path.c_str(), S_IFCHR | 0600, makedev(major, minor));
}

}  // namespace

Status EnableModuleLoading() {
  const std::string devices = ReadRegularFile(ModulePath("modules.devname"), kMaxIndexBytes);
  for (const absl::string_view line : absl::StrSplit(devices, '\n')) MakeModuleDevice(line);
  // As udev has them.
  for (const char* path : {"/dev/fuse", "/dev/net/tun"}) chmod(path, 0666);
  constexpr char kModprobe[] = "/proc/sys/kernel/modprobe";
  if (access(kModprobe, F_OK) != 0) return OkStatus();  // The kernel takes no modules.
  return WriteSetting(AT_FDCWD, kModprobe, "/proc/1/exe");
}

bool LoadRequestedModule(const std::string& request) {
  const std::string dependencies = ReadRegularFile(ModulePath("modules.dep"), kMaxIndexBytes);
  if (LoadByName(dependencies, WithUnderscores(request))) return true;
  const std::string aliases = ReadRegularFile(
      ModulePath(request.starts_with("symbol:") ? "modules.symbols" : "modules.alias"),
      kMaxIndexBytes);
  bool loaded = false;
  for (const absl::string_view line : absl::StrSplit(aliases, '\n')) {
    // "alias PATTERN MODULE", in which '-' and '_' are the same but inside brackets.
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    if (words.size() != 3 || words[0] != "alias") continue;
    if (fnmatch(words[1].c_str(), request.c_str(), 0) == 0 ||
        fnmatch(WithUnderscores(words[1]).c_str(), WithUnderscores(request).c_str(), 0) == 0) {
      loaded |= LoadByName(dependencies, WithUnderscores(words[2]));
    }
  }
  return loaded;
}

}  // namespace snapvm::guest
