// Reads snapshots' disks, with no VM. snapvm/v1/disk.proto says what each call does.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm {

// Each call passes its results to `take` as they come, on the calling thread. An error from `take`
// ends the call, and is what it returns. Safe to use from many threads.
class DiskClient {
 public:
  template <typename Result>
  using Take = std::function<absl::Status(const Result&)>;

  explicit DiskClient(const Client& client) : transport_(client.transport()) {}

  absl::Status ReadFile(const v1::ReadDiskFileRequest& request,
                        const Take<v1::ReadDiskFileResponse>& take) const;
  absl::Status ListFiles(const v1::ListDiskFilesRequest& request,
                         const Take<v1::ListDiskFilesResponse>& take) const;
  absl::Status Diff(const v1::DiffDisksRequest& request,
                    const Take<v1::DiffDisksResponse>& take) const;
  absl::Status ListPathChanges(const v1::ListPathChangesRequest& request,
                               const Take<v1::PathChange>& take) const;

  // A whole diff as one response. Bound it with `max_changes` and `max_hunk_bytes`: past 256 MiB it
  // is RESOURCE_EXHAUSTED. Diffs of one session are cheapest one at a time, in the order of steps.
  absl::StatusOr<v1::DiffDisksResponse> Diff(const v1::DiffDisksRequest& request) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

// 'A', 'M' or 'D'.
char ChangeLetter(const v1::DiskChange& change);

// A path as git writes it: in double quotes and with C's escapes, unless it is printable UTF-8.
std::string QuotePath(std::string_view path);

// A change as `git apply` and `patch -p1` take it. What they have no words for, such as owners,
// folders and attributes, comes first, in printable lines that begin with "# ". The hunks are the
// guest's bytes, unchanged.
std::string FormatPatch(const v1::DiskChange& change);

}  // namespace snapvm
