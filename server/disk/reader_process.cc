#include "server/disk/reader_process.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "proto/errors.h"
#include "server/disk/frames.h"
#include "snapshot/volume_diff.h"
#include "vmm/agent_call.h"

namespace snapvm::server {
namespace {

using reader::Frame;
using reader::Report;

constexpr std::chrono::seconds kFrameTimeout(60);
constexpr uint32_t kMaxThreads = 4;  // A reader has one, but the jailer counts too.
constexpr size_t kMaxProblemBytes = 1000;
constexpr uint64_t kMaxResults = 20'000'000;
// The times that ext4 can hold.
constexpr int64_t kMinSeconds = INT32_MIN;
constexpr int64_t kMaxSeconds = int64_t{1} << 34;

constexpr v1::ErrorReason kReasons[] = {v1::FILE_NOT_FOUND,    v1::FILE_NOT_DIRECTORY,
                                        v1::FILE_IS_DIRECTORY, v1::INVALID_REQUEST,
                                        v1::LIMIT_EXCEEDED,    v1::DISK_UNREADABLE};

Status BrokeProtocol() {
  return Error(
      v1::DISK_UNREADABLE,
      "the disk's reader gave an answer that makes no sense; the file system may have been "
      "made to attack it");
}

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
  if (std::ranges::count(kReasons, done.reason()) == 0) return BrokeProtocol();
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
  if (job.has_read()) return report.has_data() && !payload.empty();
  if (job.has_list()) return report.has_file() && CheckFile(*report.mutable_file());
  return report.has_change() && CheckChange(*report.mutable_change(), payload);
}

StatusOr<std::unique_ptr<ReaderProcess>> ReaderProcess::Start(vmm::jail::Warden& warden,
                                                              const std::string& program) {
  auto process = std::make_unique<ReaderProcess>();
  ASSIGN_OR_RETURN(SocketPair sockets, MakeSocketPair(SOCK_STREAM));
  static_assert(reader::kSocket == 3);
  ASSIGN_OR_RETURN(
      process->jail_,
      warden.Start(
          {.argv = {program},
           .fds = {-1, -1, -1, sockets.theirs.get()},
           .limits = {.memory_bytes = reader::kMemoryBytes, .cpus = 1, .threads = kMaxThreads}}));
  sockets.theirs.Reset();
  process->socket_ = std::move(sockets.ours);
  RETURN_IF_ERROR(process->Greet(warden));
  return process;
}

Status ReaderProcess::Greet(const vmm::jail::Warden& warden) {
  const Deadline deadline = After(kFrameTimeout);
  const StatusOr<Frame> version = reader::ReceiveFrame(socket_.get(), 0, deadline);
  if (!version.ok()) {
    return absl::FailedPreconditionError(
        "it did not come up; are libext2fs and libgit2 installed on the daemon's host?");
  }
  if (version->payload != Version()) {
    return absl::FailedPreconditionError("it is of another release; restart snapvmd");
  }
  RETURN_IF_ERROR(jail_->EmptyRoot());
  RETURN_IF_ERROR(reader::SendFrame(socket_.get(), "", warden.final_filter(), deadline));
  RETURN_IF_ERROR(reader::ReceiveFrame(socket_.get(), 0, deadline).status());
  return jail_->Check();
}

bool ReaderProcess::ready() const {
  pollfd event{.fd = socket_.get(), .events = POLLIN};
  return !in_job_ && poll(&event, 1, 0) == 0;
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
  RETURN_IF_ERROR(Lost(
      reader::SendFrame(socket_.get(), work.job.SerializeAsString(), "", After(kFrameTimeout))));
  uint64_t payload_left =
      work.job.has_read() ? work.job.max_read_bytes() : work.job.diff().max_hunk_bytes();
  const uint64_t max_changes = work.job.diff().max_changes();
  uint64_t results = 0;
  for (Deadline deadline = After(work.time_limit);;) {
    RETURN_IF_ERROR(Await(work, deadline));
    const Deadline frame_deadline = std::min(deadline, After(kFrameTimeout));
    StatusOr<Frame> frame =
        reader::ReceiveFrame(socket_.get(), reader::kMaxReportBytes, frame_deadline);
    RETURN_IF_ERROR(Lost(frame.status()));
    Report report;
    if (!report.ParseFromString(frame->message)) return BrokeProtocol();
    if (report.has_done()) {
      in_job_ = false;
      return Outcome(report.done());
    }
    if (report.has_fetch()) {
      RETURN_IF_ERROR(Answer(work, report.fetch(), frame_deadline));
      continue;
    }
    if (!CheckResult(work.job, report, frame->payload) || frame->payload.size() > payload_left ||
        (max_changes != 0 && results == max_changes)) {
      return BrokeProtocol();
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
  while (Clock::now() < deadline) {
    if (work.cancelled()) return absl::CancelledError("the call was cancelled");
    const Status heard = WaitFor(socket_.get(), POLLIN, After(vmm::kCancelCheckInterval));
    if (!absl::IsDeadlineExceeded(heard)) return heard;
  }
  return Error(v1::LIMIT_EXCEEDED, Cat("reading the disk took more than ",
                                       FormatDuration(work.time_limit), "; give a narrower path"));
}

Status ReaderProcess::Answer(const Work& work, const Report::Fetch& fetch,
                             Deadline deadline) const {
  if (fetch.disk() >= work.disks.size() || fetch.count() > reader::kMaxFetchPages) {
    return BrokeProtocol();
  }
  const snapshot::Volume& disk = work.disks[fetch.disk()];
  const uint64_t end = disk.size_bytes / kPageBytes;
  if (fetch.page() > end || fetch.count() > end - fetch.page()) return BrokeProtocol();
  std::string pages(fetch.count() * kPageBytes, '\0');
  RETURN_IF_ERROR(work.volumes.Read(disk, fetch.page() * kPageBytes, pages));
  return Lost(reader::SendFrame(socket_.get(), "", pages, deadline));
}

// Why the socket failed, if it did.
Status ReaderProcess::Lost(const Status& cause) const {
  if (cause.ok()) return cause;
  if (absl::IsDeadlineExceeded(cause)) {
    return Error(v1::LIMIT_EXCEEDED, "the disk's reader took too long; give a narrower path");
  }
  const StatusOr<int> status = jail_->process().Wait(After(std::chrono::seconds(2)));
  if (!status.ok()) return BrokeProtocol();
  if (*status == reader::kOutOfMemoryStatus || *status == 128 + SIGKILL) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the disk's reader was killed, or needed more than ",
                     FormatSize(reader::kMemoryBytes), " of memory; give a narrower path"));
  }
  return Error(v1::DISK_UNREADABLE, Cat("the disk's reader crashed with status ", *status,
                                        "; the file system is damaged, or made to attack it"));
}

}  // namespace snapvm::server
