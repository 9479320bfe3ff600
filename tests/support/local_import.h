// Runs the importer in this process, on files of its own. Only tests may: they have no keys.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "base/fd.h"
#include "snapshot/import/importer.h"

namespace snapvm::snapshot {

struct LocalFile final : DiskFile {
  explicit LocalFile(Fd opened) : fd(std::move(opened)) {}

  Status Read(uint64_t offset, std::span<char> buffer) override {
    return ReadExactlyAt(fd.get(), buffer, offset);
  }
  Status Write(uint64_t offset, std::string_view bytes) override {
    return WriteAllAt(fd.get(), bytes, offset);
  }
  Status SetSize(uint64_t bytes) override {
    size_bytes = bytes;
    return ftruncate(fd.get(), static_cast<off_t>(bytes)) == 0 ? OkStatus() : ErrnoError("resize");
  }

  Fd fd;
  uint64_t size_bytes = 0;
};

struct ImportedDisk {
  Fd file;
  uint64_t size_bytes = 0;
  v1::ImageConfig config;
};

inline StatusOr<ImportedDisk> ImportLocally(std::string_view archive, const std::string& scratch,
                                            const ImportOptions& options) {
  LocalFile input(MakeMemoryFile("archive", archive).value());
  LocalFile spool(MakeScratchFile(scratch).value());
  LocalFile disk(MakeScratchFile(scratch).value());
  const auto copy = [&](uint64_t spool_offset, uint64_t size, uint64_t disk_offset) -> Status {
    std::string bytes(size, '\0');
    RETURN_IF_ERROR(spool.Read(spool_offset, bytes));
    return disk.Write(disk_offset, bytes);
  };
  ASSIGN_OR_RETURN(v1::ImageConfig config,
                   ImportArchive({input, archive.size(), spool, disk, copy}, options));
  return ImportedDisk{std::move(disk.fd), disk.size_bytes, std::move(config)};
}

}  // namespace snapvm::snapshot
