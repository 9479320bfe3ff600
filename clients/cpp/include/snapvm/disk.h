// Reads snapshots' disks, with no VM. snapvm/v1/disk.proto says what each call does.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm {

struct PatchOptions {
  // Leaves a file's control characters in its hunks. Otherwise such a file is carried as a binary
  // one, and the patch cannot act on a terminal.
  bool raw = false;
  // Only names the files that would be carried as binary. No tool applies a patch that has one.
  bool omit_binary = false;
};

struct Patch {
  // For `git apply`. It begins with a remark for each gap.
  std::string text;
  std::vector<v1::EvidenceGap> gaps;
  // As in v1::DiffDisksResponse.
  uint64_t hidden_paths = 0;
};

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
  // `hidden_paths` is set to how many changed paths the request's filter hid.
  absl::Status ListPathChanges(const v1::ListPathChangesRequest& request,
                               const Take<v1::PathChange>& take,
                               uint64_t* hidden_paths = nullptr) const;

  // A whole diff as one response. Bound it with `max_changes` and `max_hunk_bytes`: past 256 MiB it
  // is RESOURCE_EXHAUSTED. Diffs of one session are cheapest one at a time, in the order of steps.
  absl::StatusOr<v1::DiffDisksResponse> Diff(const v1::DiffDisksRequest& request) const;

  // A diff with the content of every file and link in it, or else an error: DISK_UNREADABLE if a
  // file is damaged, and RESOURCE_EXHAUSTED past `max_changes`, 1,000 MiB of patch, or 4 GiB of
  // files to be read whole.
  absl::StatusOr<Patch> MakePatch(v1::DiffDisksRequest request,
                                  const PatchOptions& options = {}) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

// 'A', 'M' or 'D'.
char ChangeLetter(const v1::DiskChange& change);

// A path as git writes it: in double quotes and with C's escapes, unless it is printable UTF-8.
std::string QuotePath(std::string_view path);

// A change as `git apply` and `patch -p1` take it. What they have no words for, such as owners,
// directories and attributes, comes first, in printable lines that begin with "# ". The hunks are
// the guest's bytes, unchanged. Content that the change lacks is marked so that both tools fail;
// DiskClient::MakePatch fetches it.
std::string FormatPatch(const v1::DiskChange& change);

}  // namespace snapvm
