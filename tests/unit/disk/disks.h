// File systems made and spoiled with e2fsprogs, and read by real jailed readers.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>

#include <fstream>
#include <string>
#include <vector>

#include "base/process.h"
#include "server/disk/reader_pool.h"
#include "server/disk/readers.h"
#include "snapshot/blob.h"
#include "tests/support/test_store.h"

namespace snapvm::server {

using Disk = store::v1::Volume;
using Lines = std::vector<std::string>;

class DiskTest : public WithStore {
 protected:
  static constexpr uint64_t kDiskBytes = 32 * kMiB;

  DiskTest() { Format("^metadata_csum,^64bit"); }

  void Format(const std::string& features) {
    std::filesystem::remove(image_);
    Run({"mke2fs", "-q", "-t", "ext4", "-b", "4096", "-I", "256", "-N", "4096", "-O", features,
         image_, Cat(kDiskBytes / kPageBytes)});
  }

  static std::string Run(const Lines& argv) {
    return RunProgram({.argv = argv}, After(std::chrono::minutes(1))).value();
  }

  // A file on the host, for debugfs to copy in.
  std::string Host(const std::string& content) {
    std::string path = Cat(directory_.path(), "/", ++files_);
    std::ofstream(path) << content;
    return path;
  }

  std::string Write(const std::string& path, const std::string& content) {
    const size_t slash = path.rfind('/');
    return Cat("cd ", path.substr(0, slash + 1), "\nwrite ", Host(content), " ",
               path.substr(slash + 1), "\ncd /\n");
  }

  // Runs commands of debugfs, and stores the disk.
  Disk Edit(const std::string& script) {
    Run({"debugfs", "-w", "-f", Host(script + "\n"), image_});
    return Store();
  }

  Disk Store() {
    const Fd file = OpenFile(image_, O_RDONLY).value();
    const auto progress = [](uint64_t) { return OkStatus(); };
    return snapshot::ToRecord(
        snapshot::WriteFileAsVolume(volumes_, file.get(), kDiskBytes, progress).value());
  }

  uint64_t BlockOf(const std::string& path, uint64_t position = 0) {
    return std::stoull(Run({"debugfs", "-R", Cat("bmap ", path, " ", position), image_}));
  }

  std::string Peek(uint64_t block) {
    std::string bytes(kPageBytes, '\0');
    EXPECT_OK(ReadExactlyAt(OpenFile(image_, O_RDONLY)->get(), bytes, block * kPageBytes));
    return bytes;
  }

  void Poke(uint64_t block, uint64_t offset, std::string_view bytes) {
    EXPECT_OK(WriteAllAt(OpenFile(image_, O_WRONLY)->get(), bytes, block * kPageBytes + offset));
  }

  static std::shared_ptr<HelperLauncher> OpenLauncher() {
    const std::string helpers = ProgramDirectory().value() + "/../libexec/snapvm";
    vmm::jail::Options options;
    const auto obstacles = vmm::jail::FindFailingSteps(options, helpers).value();
    for (const auto& obstacle : obstacles) options.waived.insert(obstacle.first);
    return HelperLauncher::Open(options, helpers).value();
  }

  std::shared_ptr<DiskReaders> Open(const ReaderLimits& limits = {}) {
    return std::make_shared<DiskReaders>(volumes_, launcher_, limits);
  }

  StatusOr<std::string> Read(const Disk& disk, const std::string& path, uint64_t offset = 0) {
    v1::ReadDiskFileRequest request;
    request.set_path(path);
    request.set_offset(offset);
    std::string bytes;
    RETURN_IF_ERROR(readers_->Read(access_, disk, request, [&](const auto& piece) {
      bytes += piece.data();
      return OkStatus();
    }));
    return bytes;
  }

  StatusOr<std::vector<v1::DiskFile>> ListAll(const Disk& disk) {
    v1::ListDiskFilesRequest request;
    request.set_recursive(true);
    std::vector<v1::DiskFile> files;
    RETURN_IF_ERROR(readers_->List(access_, disk, request, [&](const auto& part) {
      files.insert(files.end(), part.files().begin(), part.files().end());
      return OkStatus();
    }));
    return files;
  }

  StatusOr<v1::DiffDisksResponse> Diff(const DiskComparison& comparison) {
    v1::DiffDisksResponse whole;
    RETURN_IF_ERROR(readers_->Compare(access_, comparison, [&](const auto& part) {
      whole.MergeFrom(part);
      return OkStatus();
    }));
    return whole;
  }

  // Such as "M /etc/passwd", followed by ": " and the second disk's problem if there is one.
  Lines Changes(const Disk& before, const Disk& after, const std::string& path = "") {
    const StatusOr<v1::DiffDisksResponse> diff = Diff({before, after, path});
    if (!diff.ok()) return {std::string(diff.status().message())};
    Lines lines;
    for (const v1::DiskChange& change : diff->changes()) {
      const std::string& problem = change.after().problem();
      lines.push_back(Cat(std::string(1, "?AMD"[change.kind()]), " ", change.path(),
                          problem.empty() ? "" : ": ", problem));
    }
    return lines;
  }

  const std::string image_ = directory_.path() + "/image";
  int files_ = 0;
  DiskAccess access_{.session_id = "session", .caller = "caller"};
  std::shared_ptr<HelperLauncher> launcher_ = OpenLauncher();
  std::shared_ptr<DiskReaders> readers_ = Open();
};

}  // namespace snapvm::server
