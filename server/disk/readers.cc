#include "server/disk/readers.h"

#include <algorithm>

#include "filetree/filter/path_filter.h"
#include "proto/errors.h"
#include "server/disk/frames.h"
#include "server/disk/reader_pool.h"
#include "server/disk/reader_process.h"
#include "server/helper/process.h"
#include "server/records/tables.h"
#include "snapshot/blob.h"

namespace snapvm::server {
namespace {

using reader::Report;

constexpr uint64_t kMaxHunkBytes = kGiB;
constexpr uint64_t kMaxSparseReadBytes = 64 * kGiB;

// Gathers results into responses that fit a message.
template <typename Response>
struct Batch {
  static constexpr size_t kBytes = 256 * kKiB;

  const DiskReaders::Take<Response>& take;
  Response response;
  size_t bytes = 0;

  Status Added(const google::protobuf::Message& result) {
    bytes += result.ByteSizeLong();
    return bytes < kBytes ? OkStatus() : Flush();
  }

  Status Flush() {
    Response full = std::exchange(response, {});
    bytes = 0;
    return full.ByteSizeLong() == 0 ? OkStatus() : take(full);
  }

  // What was found before a failure is still true.
  Status Finish(Status outcome) {
    outcome.Update(Flush());
    return outcome;
  }
};

}  // namespace

Status CheckDiskPath(const std::string& path) {
  if (path.size() > reader::kMaxPathBytes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("the path ", Quoted(path), " is over 4,095 bytes"));
  }
  if (path.find('\0') != std::string::npos) {
    return Error(v1::INVALID_REQUEST, Cat("the path ", Quoted(path), " has a NUL in it"));
  }
  return OkStatus();
}

DiskReaders::DiskReaders(snapshot::Volumes& volumes, std::shared_ptr<HelperLauncher> launcher,
                         const ReaderLimits& limits)
    : volumes_(volumes), pool_(std::make_unique<ReaderPool>(std::move(launcher), limits)) {}

DiskReaders::~DiskReaders() = default;

Status DiskReaders::Read(const DiskAccess& access, const records::Volume& disk,
                         const v1::ReadDiskFileRequest& request,
                         const Take<v1::ReadDiskFileResponse>& take) {
  RETURN_IF_ERROR(CheckDiskPath(request.path()));
  ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(disk));
  ReaderProcess::Work work{.volumes = volumes_, .disks = {volume}};
  *work.job.mutable_read() = request;
  work.job.mutable_read()->clear_ref();
  const uint64_t most = std::max(volume.size_bytes, kMaxSparseReadBytes);
  work.job.set_max_read_bytes(request.limit_bytes() == 0 ? most
                                                         : std::min(most, request.limit_bytes()));
  work.take = [&](Report& /*report*/, std::string& data) {
    v1::ReadDiskFileResponse response;
    response.set_data(std::move(data));
    return take(response);
  };
  return pool_->Run(access, std::move(work)).status();
}

Status DiskReaders::ReadAll(const DiskAccess& access, const records::Volume& disk,
                            std::span<const uint32_t> inodes, uint64_t total_bytes,
                            const Take<std::string>& take) {
  ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(disk));
  ReaderProcess::Work work{.volumes = volumes_, .disks = {volume}};
  work.job.mutable_read_all()->mutable_numbers()->Add(inodes.begin(), inodes.end());
  work.job.set_max_read_bytes(total_bytes);
  work.take = [&](Report& /*report*/, std::string& data) {
    total_bytes -= data.size();
    return take(data);
  };
  RETURN_IF_ERROR(pool_->Run(access, std::move(work)).status());
  if (total_bytes == 0) return OkStatus();
  return Error(v1::DISK_UNREADABLE, "the snapshot's files are shorter than their sizes");
}

Status DiskReaders::List(const DiskAccess& access, const records::Volume& disk,
                         const v1::ListDiskFilesRequest& request,
                         const Take<v1::ListDiskFilesResponse>& take) {
  RETURN_IF_ERROR(CheckDiskPath(request.path()));
  ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(disk));
  ReaderProcess::Work work{.volumes = volumes_, .disks = {volume}};
  *work.job.mutable_list() = request;
  work.job.mutable_list()->clear_ref();
  Batch<v1::ListDiskFilesResponse> batch{take};
  work.take = [&](Report& report, std::string& /*payload*/) {
    return batch.Added(*batch.response.add_files() = std::move(*report.mutable_file()));
  };
  return batch.Finish(pool_->Run(access, std::move(work)).status());
}

Status DiskReaders::Compare(const DiskAccess& access, const DiskComparison& comparison,
                            const Take<v1::DiffDisksResponse>& take) {
  RETURN_IF_ERROR(CheckDiskPath(comparison.path));
  ASSIGN_OR_RETURN(const snapshot::Volume before, snapshot::FromRecord(comparison.before));
  ASSIGN_OR_RETURN(const snapshot::Volume after, snapshot::FromRecord(comparison.after));
  if (comparison.filter != nullptr)
    RETURN_IF_ERROR(filetree::PathFilter::Check(*comparison.filter));
  if (before == after && comparison.path.empty()) return OkStatus();
  ReaderProcess::Work work{
      .volumes = comparison.volumes != nullptr ? *comparison.volumes : volumes_,
      .disks = {before, after}};
  v1::DiffDisksRequest& request = *work.job.mutable_diff();
  request.set_path(comparison.path);
  if (comparison.filter != nullptr) *request.mutable_filter() = *comparison.filter;
  request.set_omit_hunks(comparison.omit_hunks);
  request.set_max_changes(comparison.max_changes);
  request.set_max_hunk_bytes(comparison.max_hunk_bytes == 0
                                 ? kMaxHunkBytes
                                 : std::min(comparison.max_hunk_bytes, kMaxHunkBytes));
  Batch<v1::DiffDisksResponse> batch{take};
  work.take = [&](Report& report, std::string& hunks) {
    report.mutable_change()->set_hunks(std::move(hunks));
    return batch.Added(*batch.response.add_changes() = std::move(*report.mutable_change()));
  };
  work.on_done = [&](const Report::Done& done) {
    if (comparison.filter != nullptr) batch.response.set_hidden_paths(done.hidden_paths());
  };
  const StatusOr<bool> truncated = pool_->Run(access, std::move(work));
  batch.response.set_truncated(truncated.value_or(false));
  return batch.Finish(truncated.status());
}

}  // namespace snapvm::server
