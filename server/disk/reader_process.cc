#include "server/disk/reader_process.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "proto/errors.h"
#include "server/disk/frames.h"
#include "snapshot/volume_diff.h"

namespace snapvm::server {
namespace {

using reader::Report;

constexpr HelperProgram kDiskReader = {.file = reader::kProgramFile,
                                       .memory_bytes = reader::kMemoryBytes,
                                       .title = "the disk's reader",
                                       .libraries = "libext2fs and libgit2",
                                       .input = "the file system",
                                       .bad_input = v1::DISK_UNREADABLE,
                                       .advice = "give a narrower path"};

constexpr size_t kMaxProblemBytes = 1000;
constexpr uint64_t kMaxResults = 20'000'000;
// The times that ext4 can hold.
constexpr int64_t kMinSeconds = INT32_MIN;
constexpr int64_t kMaxSeconds = int64_t{1} << 34;

constexpr v1::ErrorReason kReasons[] = {v1::FILE_NOT_FOUND,    v1::FILE_NOT_DIRECTORY,
                                        v1::FILE_IS_DIRECTORY, v1::INVALID_REQUEST,
                                        v1::LIMIT_EXCEEDED,    v1::DISK_UNREADABLE};

bool IsPlainPath(const std::string& path) {
  if (path == "/") return true;
  if (!path.starts_with('/') || path.size() > reader::kMaxPathBytes ||
      path.find('\0') != std::string::npos) {
    return false;
  }
  const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(path).substr(1), '/');
  return std::ranges::none_of(
      parts, [](absl::string_view part) { return part.empty() || part == "." || part == ".."; });
}

bool CheckFile(v1::DiskFile& file) {
  file.set_problem(Printable(file.problem(), kMaxProblemBytes));
  const v1::FileInfo& info = file.info();
  const google::protobuf::Timestamp& time = info.modify_time();
  return IsPlainPath(info.name()) && v1::FileInfo::Type_IsValid(info.type()) &&
         info.type() != v1::FileInfo::HARD_LINK && info.mode() <= 07777 &&
         info.link_target().size() <= reader::kMaxPathBytes && time.seconds() >= kMinSeconds &&
         time.seconds() <= kMaxSeconds && time.nanos() >= 0 && time.nanos() < 1'000'000'000;
}

bool CheckChange(v1::DiskChange& change, const std::string& hunks) {
  const auto fits = [&](v1::DiskFile& file) {
    return CheckFile(file) && file.info().name() == change.path();
  };
  return change.kind() >= v1::DiskChange::ADDED && change.kind() <= v1::DiskChange::DELETED &&
         change.has_before() == (change.kind() != v1::DiskChange::ADDED) &&
         change.has_after() == (change.kind() != v1::DiskChange::DELETED) &&
         (!change.has_before() || fits(*change.mutable_before())) &&
         (!change.has_after() || fits(*change.mutable_after())) &&
         v1::DiskChange::Content_IsValid(change.content()) && change.hunks().empty() &&
         hunks.empty() == (change.content() != v1::DiskChange::TEXT);
}

StatusOr<bool> Outcome(const Report::Done& done) {
  if (done.reason() == v1::ERROR_REASON_UNSPECIFIED && done.message().empty()) {
    return done.truncated();
  }
  if (std::ranges::count(kReasons, done.reason()) == 0) return BrokeProtocol(kDiskReader);
  return Error(done.reason(), Printable(done.message(), kMaxProblemBytes));
}

void SetPages(const std::vector<Extent>& extents, reader::Pages& pages) {
  for (const Extent& extent : extents) {
    pages.add_bounds(extent.offset / kPageBytes);
    pages.add_bounds(extent.end() / kPageBytes);
  }
}

}  // namespace

bool CheckResult(const reader::Job& job, Report& report, const std::string& payload) {
  report.DiscardUnknownFields();
  if (job.has_read() || job.has_read_all()) return report.has_data() && !payload.empty();
  if (job.has_list()) return report.has_file() && CheckFile(*report.mutable_file());
  return report.has_change() && CheckChange(*report.mutable_change(), payload);
}

StatusOr<std::unique_ptr<ReaderProcess>> ReaderProcess::Start(HelperLauncher& launcher) {
  ASSIGN_OR_RETURN(HelperProcess process, launcher.Start(kDiskReader));
  return std::make_unique<ReaderProcess>(std::move(process));
}

Status ReaderProcess::DescribeDisks(Work& work) {
  for (const snapshot::Volume& disk : work.disks) {
    work.job.add_disk_pages(disk.size_bytes / kPageBytes);
  }
  if (!work.job.has_diff()) return OkStatus();
  const snapshot::Volume& first = work.disks[0];
  ASSIGN_OR_RETURN(const std::vector<Extent> changed,
                   snapshot::ChangedExtents(work.volumes, first, work.disks[1]));
  SetPages(changed, *work.job.mutable_changed());
  if (const auto last = std::exchange(last_compared_, first)) {
    // Nothing keeps that disk in the store.
    const std::vector<Extent> everything = {{0, first.pages() * kPageBytes}};
    SetPages(snapshot::ChangedExtents(work.volumes, *last, first).value_or(everything),
             *work.job.mutable_changed_since());
  }
  return OkStatus();
}

StatusOr<bool> ReaderProcess::Run(Work work) {
  in_job_ = true;
  RETURN_IF_ERROR(DescribeDisks(work));
  RETURN_IF_ERROR(process_.Send(work.job.SerializeAsString(), ""));
  uint64_t payload_left =
      work.job.has_diff() ? work.job.diff().max_hunk_bytes() : work.job.max_read_bytes();
  const uint64_t max_changes = work.job.diff().max_changes();
  uint64_t results = 0;
  for (Deadline deadline = After(work.time_limit);;) {
    RETURN_IF_ERROR(Await(work, deadline));
    StatusOr<helper::Frame> frame = process_.Receive(reader::kMaxReportBytes, deadline);
    RETURN_IF_ERROR(frame.status());
    Report report;
    if (!report.ParseFromString(frame->message)) return BrokeProtocol(kDiskReader);
    if (report.has_done()) {
      in_job_ = false;
      if (work.on_done) work.on_done(report.done());
      return Outcome(report.done());
    }
    if (report.has_fetch()) {
      RETURN_IF_ERROR(Answer(work, report.fetch(), deadline));
      continue;
    }
    if (!CheckResult(work.job, report, frame->payload) || frame->payload.size() > payload_left ||
        (max_changes != 0 && results == max_changes)) {
      return BrokeProtocol(kDiskReader);
    }
    if (++results > kMaxResults) {
      return Error(v1::LIMIT_EXCEEDED,
                   Cat("there are more than ", kMaxResults, " files; give a narrower path"));
    }
    payload_left -= frame->payload.size();
    const Duration time_left = report.has_data() ? work.time_limit : deadline - Clock::now();
    RETURN_IF_ERROR(work.take(report, frame->payload));
    deadline = After(time_left);
  }
}

Status ReaderProcess::Await(const Work& work, Deadline deadline) const {
  Status heard = process_.Await(deadline, work.cancelled);
  if (!absl::IsDeadlineExceeded(heard)) return heard;
  return Error(v1::LIMIT_EXCEEDED, Cat("reading the disk took more than ",
                                       FormatDuration(work.time_limit), "; give a narrower path"));
}

Status ReaderProcess::Answer(const Work& work, const Report::Fetch& fetch,
                             Deadline deadline) const {
  if (fetch.disk() >= work.disks.size() || fetch.count() > reader::kMaxFetchPages) {
    return BrokeProtocol(kDiskReader);
  }
  const snapshot::Volume& disk = work.disks[fetch.disk()];
  const uint64_t end = disk.size_bytes / kPageBytes;
  if (fetch.page() > end || fetch.count() > end - fetch.page()) return BrokeProtocol(kDiskReader);
  std::string pages(fetch.count() * kPageBytes, '\0');
  RETURN_IF_ERROR(work.volumes.Read(disk, fetch.page() * kPageBytes, pages));
  return process_.Send("", pages, deadline);
}

}  // namespace snapvm::server
