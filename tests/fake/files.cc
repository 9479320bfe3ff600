#include "tests/fake/files.h"

#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "proto/errors.h"
#include "tests/fake/fake_vmm.h"

namespace snapvm::fake {
namespace {

// The disk's last page. The files end where it begins, less what keeps them aligned.
struct Trailer {
  uint64_t magic;
  uint64_t offset;
  uint64_t size;
};
constexpr uint64_t kTrailerMagic = 0x73656c6966656b66;

Status FileError(v1::ErrorReason reason, int error, std::string_view verb, std::string_view path) {
  return Error(reason, ToStd(ErrnoError(error, Cat("cannot ", verb, " ", Quoted(path))).message()));
}

std::string ParentOf(const std::string& path) { return std::filesystem::path(path).parent_path(); }

Status MakeParents(Files& files, const std::string& path, std::string_view verb) {
  const Status made = MakeDirectory(files, ParentOf(path));
  return made.ok() ? made : FileError(v1::FILE_NOT_DIRECTORY, ENOTDIR, verb, path);
}

}  // namespace

Status Unsupported(std::string_view what) {
  const std::string message = Cat(kUnsupported, what);
  Log(LogLevel::kError, message);
  return Error(v1::GUEST_ERROR, message);
}

std::string Absolute(std::string_view directory, std::string_view path) {
  std::string result = (std::filesystem::path(directory) / path).lexically_normal();
  if (result.size() > 1 && result.ends_with('/')) result.pop_back();
  return result;
}

std::vector<std::string> Tree(const Files& files, const std::string& path) {
  std::vector<std::string> paths;
  const std::string prefix = path == "/" ? path : path + "/";
  for (const auto& [each, file] : files) {
    if (each == path || each.starts_with(prefix)) paths.push_back(each);
  }
  return paths;
}

v1::FileInfo Describe(const File& file, std::string name) {
  v1::FileInfo info;
  info.set_name(std::move(name));
  info.set_type(file.directory ? v1::FileInfo::DIRECTORY : v1::FileInfo::REGULAR);
  info.set_size_bytes(file.content.size());
  info.set_mode(file.mode);
  info.mutable_modify_time()->set_seconds(file.modify_seconds);
  return info;
}

StatusOr<File*> Find(Files& files, const std::string& path, std::string_view verb) {
  if (const auto entry = files.find(path); entry != files.end()) return &entry->second;
  return FileError(v1::FILE_NOT_FOUND, ENOENT, verb, path);
}

StatusOr<File*> FindRegular(Files& files, const std::string& path, std::string_view verb) {
  ASSIGN_OR_RETURN(File* const file, Find(files, path, verb));
  if (file->directory) return FileError(v1::FILE_IS_DIRECTORY, EISDIR, verb, path);
  return file;
}

StatusOr<std::vector<v1::FileInfo>> List(Files& files, const std::string& path) {
  ASSIGN_OR_RETURN(const File* const directory, Find(files, path, "list"));
  if (!directory->directory) return FileError(v1::FILE_NOT_DIRECTORY, ENOTDIR, "list", path);
  std::vector<v1::FileInfo> entries;
  for (const auto& [each, file] : files) {
    if (each == path || ParentOf(each) != path) continue;
    entries.push_back(Describe(file, std::filesystem::path(each).filename()));
  }
  return entries;
}

StatusOr<File*> OpenForWriting(Files& files, const std::string& path) {
  RETURN_IF_ERROR(MakeParents(files, path, "write"));
  files.try_emplace(path);
  ASSIGN_OR_RETURN(File* const file, FindRegular(files, path, "write"));
  file->modify_seconds = std::time(nullptr);
  return file;
}

Status MakeDirectory(Files& files, const std::string& path, uint32_t mode) {
  if (path != "/") RETURN_IF_ERROR(MakeParents(files, path, "make the directory"));
  const File& file = files.try_emplace(path, File{true, mode, std::time(nullptr)}).first->second;
  return file.directory ? OkStatus()
                        : FileError(v1::FILE_EXISTS, EEXIST, "make the directory", path);
}

Status Move(Files& files, const std::string& source, const std::string& destination) {
  RETURN_IF_ERROR(Find(files, source, "move").status());
  if (source == destination) return OkStatus();
  if (destination.starts_with(source + "/")) return Unsupported("a move into itself");
  RETURN_IF_ERROR(MakeParents(files, destination, "move to"));
  if (files.contains(destination)) RETURN_IF_ERROR(Remove(files, destination, false));
  for (const std::string& path : Tree(files, source)) {
    files[destination + path.substr(source.size())] = std::move(files.extract(path).mapped());
  }
  return OkStatus();
}

Status Remove(Files& files, const std::string& path, bool recursive) {
  RETURN_IF_ERROR(Find(files, path, "remove").status());
  const std::vector<std::string> paths = Tree(files, path);
  if (paths.size() > 1 && !recursive) {
    return FileError(v1::FILE_NOT_EMPTY, ENOTEMPTY, "remove", path);
  }
  for (const std::string& each : paths) files.erase(each);
  return OkStatus();
}

StatusOr<Files> LoadFiles(vmm::Disk& disk, uint64_t disk_bytes) {
  Files files;
  Trailer trailer{};
  RETURN_IF_ERROR(
      disk.Read(disk_bytes - kPageSize, {reinterpret_cast<char*>(&trailer), sizeof trailer}));
  if (trailer.magic == kTrailerMagic) {
    std::string bytes(trailer.size, '\0');
    RETURN_IF_ERROR(disk.Read(trailer.offset, bytes));
    RETURN_IF_ERROR(Parse(bytes, files));
  }
  for (const char* path : {"/dev/shm", "/etc", "/root", "/run", "/tmp"}) {
    RETURN_IF_ERROR(MakeDirectory(files, path));
  }
  return files;
}

std::string SerializeDurable(Files files) {
  for (const char* path : {"/dev", "/run"}) Remove(files, path, true).IgnoreError();
  return Serialize(files);
}

Status SaveFiles(vmm::Disk& disk, uint64_t disk_bytes, std::string_view serialized) {
  const uint64_t needed = (serialized.size() / kPageSize + 2) * kPageSize;
  if (needed > disk_bytes) return absl::ResourceExhaustedError("the files outgrew the disk");
  const Trailer trailer{kTrailerMagic, disk_bytes - needed, serialized.size()};
  RETURN_IF_ERROR(disk.Write(trailer.offset, serialized));
  return disk.Write(disk_bytes - kPageSize,
                    {reinterpret_cast<const char*>(&trailer), sizeof trailer});
}

}  // namespace snapvm::fake
