#include "tests/unit/import/imported.h"

#include <sys/stat.h>

#include <vector>

#include "base/process.h"
#include "base/text.h"
#include "tests/support/testing.h"

namespace snapvm::snapshot {
namespace {

Status CheckFileSystem(int disk) {
  ASSIGN_OR_RETURN(const Fd report, MakeMemoryFile("report", ""));
  ASSIGN_OR_RETURN(const Child fsck, Child::Spawn({.argv = {"e2fsck", "-fn", "/proc/self/fd/3"},
                                                   .fds = {-1, report.get(), report.get(), disk}}));
  ASSIGN_OR_RETURN(const int status, fsck.Wait(After(std::chrono::minutes(1))));
  ASSIGN_OR_RETURN(const std::string text, ReadFile(Cat("/proc/self/fd/", report.get()), kGiB));
  // Some faults get a question, and yet status 0.
  if (status == 0 && text.find("? no") == std::string::npos) return OkStatus();
  return absl::InternalError(text.substr(0, 2000));
}

ext2_inode_large InodeOf(ext2_filsys fs, ext2_ino_t number) {
  ext2_inode_large inode{};
  SNAPVM_CHECK(ext2fs_read_inode_full(fs, number, EXT2_INODE(&inode), sizeof inode) == 0);
  return inode;
}

std::string ReadPart(ext2_filsys fs, ext2_ino_t number, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  ext2_file_t file = nullptr;
  unsigned got = 0;
  SNAPVM_CHECK(ext2fs_file_open(fs, number, 0, &file) == 0 &&
               ext2fs_file_llseek(file, offset, EXT2_SEEK_SET, nullptr) == 0 &&
               ext2fs_file_read(file, bytes.data(), size, &got) == 0);
  ext2fs_file_close(file);
  return bytes.substr(0, got);
}

std::string Describe(ext2_filsys fs, ext2_ino_t number) {
  ext2_inode_large inode = InodeOf(fs, number);
  if (S_ISDIR(inode.i_mode)) return "/";
  if (S_ISREG(inode.i_mode)) return ReadPart(fs, number, 0, inode.i_size);
  if (!S_ISLNK(inode.i_mode)) return "special";
  return "-> " + (ext2fs_is_fast_symlink(EXT2_INODE(&inode))
                      ? std::string(reinterpret_cast<char*>(inode.i_block), inode.i_size)
                      : ReadPart(fs, number, 0, inode.i_size));
}

std::map<std::string, ext2_ino_t> ChildrenOf(ext2_filsys fs, ext2_ino_t directory) {
  std::map<std::string, ext2_ino_t> children;
  const auto add = [](ext2_dir_entry* entry, int, int, char*, void* out) {
    static_cast<decltype(children)*>(out)->emplace(
        std::string(entry->name, ext2fs_dirent_name_len(entry)), entry->inode);
    return 0;
  };
  SNAPVM_CHECK(ext2fs_dir_iterate(fs, directory, 0, nullptr, add, &children) == 0);
  children.erase(".");
  children.erase("..");
  return children;
}

}  // namespace

StatusOr<Imported> Imported::From(const std::string& archive, const ImportOptions& options) {
  const TempDirectory scratch;
  StatusOr<ImportedDisk> disk = ImportLocally(archive, scratch.path(), options);
  RETURN_IF_ERROR(disk.status());
  RETURN_IF_ERROR(CheckFileSystem(disk->file.get()));
  ext2_filsys fs = nullptr;
  SNAPVM_CHECK(ext2fs_open(Cat("/proc/self/fd/", disk->file.get()).c_str(), EXT2_FLAG_64BITS, 0, 0,
                           unix_io_manager, &fs) == 0);
  return Imported(*std::move(disk), fs);
}

Listing Imported::List() const {
  Listing listing;
  std::vector<std::pair<std::string, ext2_ino_t>> directories = {{"", EXT2_ROOT_INO}};
  while (!directories.empty()) {
    const auto [prefix, directory] = directories.back();
    directories.pop_back();
    for (const auto& [name, number] : ChildrenOf(fs_.get(), directory)) {
      listing[prefix + name] = Describe(fs_.get(), number);
      if (S_ISDIR(InodeOf(fs_.get(), number).i_mode)) {
        directories.emplace_back(prefix + name + "/", number);
      }
    }
  }
  listing.erase("lost+found");
  return listing;
}

ext2_ino_t Imported::Number(const std::string& path) const {
  ext2_ino_t number = 0;
  SNAPVM_CHECK(ext2fs_namei(fs_.get(), EXT2_ROOT_INO, EXT2_ROOT_INO, path.c_str(), &number) == 0);
  return number;
}

ext2_inode_large Imported::Inode(const std::string& path) const {
  return InodeOf(fs_.get(), Number(path));
}

std::string Imported::Read(const std::string& path, uint64_t offset, size_t size) const {
  return ReadPart(fs_.get(), Number(path), offset, size);
}

std::map<std::string, std::string> Imported::Xattrs(const std::string& path) const {
  std::map<std::string, std::string> xattrs;
  const auto add = [](char* name, char* value, size_t size, void* out) {
    static_cast<decltype(xattrs)*>(out)->emplace(name, std::string(value, size));
    return 0;
  };
  ext2_xattr_handle* handle = nullptr;
  SNAPVM_CHECK(ext2fs_xattrs_open(fs_.get(), Number(path), &handle) == 0 &&
               ext2fs_xattrs_read(handle) == 0 && ext2fs_xattrs_iterate(handle, add, &xattrs) == 0);
  ext2fs_xattrs_close(&handle);
  return xattrs;
}

Listing ListingOf(const std::string& archive, const std::string& reference) {
  const StatusOr<Imported> image = Imported::From(archive, {.reference = reference});
  return image.ok() ? image->List() : Listing{{"error", std::string(image.status().message())}};
}

}  // namespace snapvm::snapshot
