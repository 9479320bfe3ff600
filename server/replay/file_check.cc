#include "server/replay/file_check.h"

#include <utility>

#include "proto/errors.h"

namespace snapvm::server {
namespace {

constexpr int kMaxFiles = 100;
constexpr size_t kMaxReportBytes = kMiB;
constexpr size_t kMaxReportedHunkBytes = 32 * kKiB;  // Of one file.
constexpr uint64_t kMaxHunkBytes = 16 * kMiB;        // Of all, the ignored ones too.
constexpr size_t kMaxChangedPathBytes = 64 * kMiB;

}  // namespace

Status FileCheck::Compare(const records::Volume& recorded, const records::Volume& replayed,
                          v1::StepReplay& replay) {
  const std::optional<Disks> earlier = std::exchange(diverged_, std::nullopt);
  std::set<std::string> changed;
  if (earlier) {
    diverged_ = {recorded, replayed};
    RETURN_IF_ERROR(AddChanged(earlier->recorded, recorded, changed));
    RETURN_IF_ERROR(AddChanged(earlier->replayed, replayed, changed));
    if (changed.empty()) return OkStatus();
  }

  Status unreadable;
  size_t report_bytes = 0;
  const auto take = [&](v1::DiffDisksResponse& response) {
    for (v1::DiskChange& change : *response.mutable_changes()) {
      if (ignore_rules_.CoversPath(change.path())) continue;
      diverged_ = {recorded, replayed};
      if (earlier && !changed.contains(change.path())) continue;
      if (const std::string& problem = change.before().problem().empty()
                                           ? change.after().problem()
                                           : change.before().problem();
          !problem.empty() && change.kind() == v1::DiskChange::MODIFIED) {
        unreadable.Update(Error(v1::DISK_UNREADABLE, Cat(Quoted(change.path()), ": ", problem)));
        continue;
      }
      if (change.hunks().size() > kMaxReportedHunkBytes) {
        change.clear_hunks();
        change.set_content(v1::DiskChange::OMITTED);
      }
      if (replay.files_size() == kMaxFiles || report_bytes > kMaxReportBytes) {
        replay.set_more_files(true);
        return absl::CancelledError();
      }
      report_bytes += change.ByteSizeLong();
      *replay.add_files() = std::move(change);
    }
    return OkStatus();
  };
  const Status status = readers_.Compare(access_,
                                         {.before = recorded,
                                          .after = replayed,
                                          .max_hunk_bytes = kMaxHunkBytes,
                                          .volumes = &volumes_},
                                         take);
  return status.ok() || replay.more_files() ? unreadable : status;
}

Status FileCheck::AddChanged(const records::Volume& before, const records::Volume& after,
                             std::set<std::string>& paths) {
  size_t bytes = 0;
  const auto take = [&](v1::DiffDisksResponse& response) {
    for (const v1::DiskChange& change : response.changes()) {
      if (ignore_rules_.CoversPath(change.path())) continue;
      bytes += change.path().size() + sizeof(std::string);
      paths.insert(change.path());
    }
    return bytes <= kMaxChangedPathBytes ? OkStatus()
                                         : Error(v1::LIMIT_EXCEEDED, "it changed too many files");
  };
  return readers_.Compare(
      access_, {.before = before, .after = after, .omit_hunks = true, .volumes = &volumes_}, take);
}

}  // namespace snapvm::server
