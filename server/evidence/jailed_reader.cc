#include "server/evidence/jailed_reader.h"

#include <fcntl.h>

#include "base/text.h"
#include "proto/errors.h"
#include "server/evidence/reader/program.h"
#include "storage/store.h"

namespace snapvm::server {
namespace {

constexpr HelperProgram kBundleReader{.file = bundle_reader::kProgramFile,
                                      .memory_bytes = bundle_reader::kMemoryBytes,
                                      .title = "the bundle's reader",
                                      .libraries = "libprotobuf, libsodium and libzstd",
                                      .input = "the bundle",
                                      .bad_input = v1::BUNDLE_INVALID,
                                      .advice = "export the session without its forks"};

constexpr size_t kMaxBundleReportBytes = 64 * kKiB;
constexpr size_t kMaxStageBytes = 40;

// An import holds up other imports, pulls and collections, so it must end.
constexpr std::chrono::minutes kBaseTime(10);
constexpr uint64_t kSlowestBytesPerSecond = 256 * kKiB;

// Three indexes that double as they grow, of objects that take 32 bytes of the file at the least.
constexpr uint64_t kBaseIndexBytes = kGiB;
constexpr uint64_t kIndexBytesPerByte = 24;

}  // namespace

StatusOr<JailedBundleReader> JailedBundleReader::Start(HelperLauncher& helpers,
                                                       const std::string& scratch_directory,
                                                       const Fd& file, uint64_t size_bytes,
                                                       const v1::Trust& trust,
                                                       const audit::Progress& progress) {
  ASSIGN_OR_RETURN(const Fd read_only, OpenFile(Cat("/proc/self/fd/", file.get()), O_RDONLY));
  ASSIGN_OR_RETURN(HelperProcess process, helpers.Start(kBundleReader));
  reader::BundleJob job;
  *job.mutable_trust() = trust;
  job.set_size_bytes(size_bytes);
  RETURN_IF_ERROR(process.Send(job.SerializeAsString(), ""));
  RETURN_IF_ERROR(process.SendFile(read_only));
  return JailedBundleReader(std::move(process), scratch_directory, size_bytes, progress);
}

JailedBundleReader::JailedBundleReader(HelperProcess process, std::string scratch_directory,
                                       uint64_t size_bytes, const audit::Progress& progress)
    : process_(std::move(process)),
      scratch_directory_(std::move(scratch_directory)),
      progress_(progress),
      deadline_(After(kBaseTime + std::chrono::seconds(size_bytes / kSlowestBytesPerSecond))),
      index_bytes_left_(kBaseIndexBytes + kIndexBytesPerByte * size_bytes) {
  stage_.set_stage("Checking");
}

StatusOr<audit::ReceivedReport> JailedBundleReader::Next() {
  while (true) {
    Status wanted;
    const Status heard = process_.Await(deadline_, [&] {
      wanted = progress_(stage_.stage(), stage_.done_bytes(), stage_.total_bytes());
      return !wanted.ok();
    });
    RETURN_IF_ERROR(wanted);
    if (absl::IsDeadlineExceeded(heard)) {
      return Error(v1::LIMIT_EXCEEDED, Cat(heard.message(), "; ", kBundleReader.advice));
    }
    RETURN_IF_ERROR(heard);
    ASSIGN_OR_RETURN(helper::Frame frame, process_.Receive(kMaxBundleReportBytes, deadline_));
    audit::ReceivedReport report{.payload = std::move(frame.payload)};
    if (!report.message.ParseFromString(frame.message)) return BrokeProtocol(kBundleReader);
    if (report.message.has_progress()) {
      stage_ = report.message.progress();
      stage_.set_stage(Printable(stage_.stage(), kMaxStageBytes));
    } else if (report.message.has_index_bytes()) {
      RETURN_IF_ERROR(LendIndexFile(report.message.index_bytes()));
    } else {
      return report;
    }
  }
}

Status JailedBundleReader::LendIndexFile(uint64_t bytes) {
  if (bytes < kMiB || bytes > index_bytes_left_) return BrokeProtocol(kBundleReader);
  index_bytes_left_ -= bytes;
  RETURN_IF_ERROR(storage::CheckScratchSpace(scratch_directory_, bytes));
  ASSIGN_OR_RETURN(const Fd file, audit::IndexFilesIn(scratch_directory_)(bytes));
  return process_.SendFile(file);
}

}  // namespace snapvm::server
