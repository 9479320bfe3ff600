// The jailed programs that read snapshots' disks.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"
#include "server/disk/compare.h"

namespace snapvm::server {

class HelperLauncher;
class ReaderPool;
struct ReaderLimits;

// Each call passes `take` what DiskService would send, and does not look at the request's ref. An
// error from `take` ends the call. Thread-safe.
class DiskReaders {
 public:
  template <typename Response>
  using Take = std::function<Status(Response&)>;

  // No reader starts until one is needed.
  DiskReaders(snapshot::Volumes& volumes, std::shared_ptr<HelperLauncher> launcher,
              const ReaderLimits& limits);
  ~DiskReaders();

  Status Read(const DiskAccess& access, const store::v1::Volume& disk,
              const v1::ReadDiskFileRequest& request, const Take<v1::ReadDiskFileResponse>& take);
  // The bytes of these regular files, one file after another, at no cost for finding them. They
  // must have `total_bytes` in all.
  Status ReadAll(const DiskAccess& access, const store::v1::Volume& disk,
                 std::span<const uint32_t> inodes, uint64_t total_bytes,
                 const Take<std::string>& take);
  Status List(const DiskAccess& access, const store::v1::Volume& disk,
              const v1::ListDiskFilesRequest& request, const Take<v1::ListDiskFilesResponse>& take);
  Status Compare(const DiskAccess& access, const DiskComparison& comparison,
                 const Take<v1::DiffDisksResponse>& take);

 private:
  snapshot::Volumes& volumes_;
  const std::unique_ptr<ReaderPool> pool_;
};

// Whether a caller may give this as a path on a disk.
Status CheckDiskPath(const std::string& path);

}  // namespace snapvm::server
