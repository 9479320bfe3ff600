#include "server/images/image_builder.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "server/images/builder/program.h"
#include "server/images/builder_files.h"
#include "snapshot/blob.h"
#include "snapshot/import/limits.h"

namespace snapvm::server {
namespace {

using builder::Report;

constexpr std::chrono::hours kBuildTimeLimit(6);
constexpr size_t kMaxReportBytes = 512 * kKiB;
constexpr size_t kMaxMessageBytes = 8 * kKiB;
constexpr size_t kMaxStageBytes = 100;
// Inodes, directories and attributes, for as many files as an image may have.
constexpr uint64_t kMaxMetadataBytes = 32 * kGiB;

constexpr HelperProgram BuilderOf(const char* input, v1::ErrorReason bad_input) {
  return {.file = builder::kProgramFile,
          .memory_bytes = builder::kMemoryBytes,
          .title = "the image's builder",
          .libraries = "libarchive, libext2fs and libgit2",
          .input = input,
          .bad_input = bad_input,
          .advice = "leave some files out"};
}

StatusOr<BuiltDisk> Finish(const HelperProgram& program, Report::Done& done, BuilderFiles& files) {
  const std::string message = Printable(done.message(), kMaxMessageBytes);
  if (done.reason() == program.bad_input || done.reason() == v1::LIMIT_EXCEEDED) {
    return Error(done.reason(), message);
  }
  if (done.reason() != v1::ERROR_REASON_UNSPECIFIED) return BrokeProtocol(program);
  if (!message.empty()) return absl::InternalError(Cat(program.title, " failed: ", message));
  if (files.output_bytes() == 0) return BrokeProtocol(program);
  done.DiscardUnknownFields();
  return BuiltDisk{files.TakeOutput(), files.output_bytes(), done.config()};
}

}  // namespace

struct ImageBuilder::Task {
  HelperProgram program;
  BuilderFiles::Input input;
  builder::Job job;
};

ImageBuilder::Source ImageBuilder::Source::OfFile(int file, uint64_t size_bytes) {
  return {size_bytes, [file](uint64_t offset, std::span<char> buffer) {
            return ReadExactlyAt(file, buffer, offset);
          }};
}

ImageBuilder::Source ImageBuilder::Source::OfVolume(snapshot::Volumes& volumes,
                                                    const snapshot::Volume& volume) {
  return {volume.size_bytes, [&volumes, volume](uint64_t offset, std::span<char> buffer) {
            return volumes.Read(volume, offset, buffer, snapshot::Volumes::Reuse::kUnlikely);
          }};
}

StatusOr<BuiltDisk> ImageBuilder::FromArchive(const Source& archive, const std::string& reference,
                                              const Source& modules) const {
  // A read that spans the two is refused by the first, at its end.
  const auto read = [&](uint64_t offset, std::span<char> buffer) {
    return offset < archive.size_bytes ? archive.read(offset, buffer)
                                       : modules.read(offset - archive.size_bytes, buffer);
  };
  // The archive unpacked, its layers unpacked, and the final files.
  const uint64_t scratch = 3 * snapshot::ImportLimits().unpacked_bytes + kMaxMetadataBytes;
  Task task{BuilderOf("the archive", v1::IMAGE_INVALID),
            {archive.size_bytes + modules.size_bytes, read, scratch}};
  task.job.set_module_bytes(modules.size_bytes);
  task.job.set_reference(reference);
  return Run(std::move(task));
}

StatusOr<BuiltDisk> ImageBuilder::FromLiveFiles(snapshot::Volumes& volumes,
                                                const snapshot::Volume& disk) const {
  Task task{
      BuilderOf("the file system", v1::DISK_UNREADABLE),
      {disk.size_bytes, Source::OfVolume(volumes, disk).read, disk.size_bytes + kMaxMetadataBytes}};
  task.job.set_input_is_disk(true);
  return Run(std::move(task));
}

StatusOr<snapshot::Volume> ImageBuilder::Store(snapshot::Volumes& volumes,
                                               const BuiltDisk& disk) const {
  if (watcher_.storing) {
    struct stat file {};
    if (fstat(disk.file.get(), &file) != 0) return ErrnoError("examine the image's disk");
    RETURN_IF_ERROR(watcher_.storing(uint64_t{S_BLKSIZE} * file.st_blocks));
  }
  return snapshot::WriteFileAsVolume(volumes, disk.file.get(), disk.size_bytes, [&](uint64_t done) {
    return watcher_.progress("Storing", done, disk.size_bytes);
  });
}

StatusOr<BuiltDisk> ImageBuilder::Run(Task task) const {
  const HelperProgram& program = task.program;
  task.job.set_input_bytes(task.input.size_bytes);
  ASSIGN_OR_RETURN(const Lease slot, watcher_.admit ? watcher_.admit() : Lease());
  ASSIGN_OR_RETURN(BuilderFiles files,
                   BuilderFiles::Open(program, std::move(task.input), scratch_directory_));
  ASSIGN_OR_RETURN(const HelperProcess process, launcher_.Start(program));
  RETURN_IF_ERROR(process.Send(task.job.SerializeAsString(), ""));
  const Deadline deadline = After(kBuildTimeLimit);
  while (true) {
    const Status heard = process.Await(deadline, watcher_.cancelled);
    if (absl::IsDeadlineExceeded(heard)) {
      return Error(v1::LIMIT_EXCEEDED, Cat("making the image took more than ",
                                           FormatDuration(kBuildTimeLimit), "; ", program.advice));
    }
    RETURN_IF_ERROR(heard);
    if (watcher_.scratch) RETURN_IF_ERROR(watcher_.scratch(files.spent_bytes()));
    ASSIGN_OR_RETURN(const helper::Frame frame, process.Receive(kMaxReportBytes));
    Report report;
    if (!report.ParseFromString(frame.message)) return BrokeProtocol(program);
    switch (report.report_case()) {
      case Report::kRead: {
        ASSIGN_OR_RETURN(const std::string bytes, files.Read(report.read()));
        RETURN_IF_ERROR(process.Send("", bytes));
        break;
      }
      case Report::kWrite:
        RETURN_IF_ERROR(files.Write(report.write(), frame.payload));
        break;
      case Report::kCopy:
        RETURN_IF_ERROR(files.Copy(report.copy()));
        break;
      case Report::kOutputBytes:
        RETURN_IF_ERROR(files.SizeOutput(report.output_bytes()));
        break;
      case Report::kProgress: {
        const v1::Progress& progress = report.progress();
        RETURN_IF_ERROR(watcher_.progress(Printable(progress.stage(), kMaxStageBytes),
                                          std::min(progress.done_bytes(), progress.total_bytes()),
                                          progress.total_bytes()));
        break;
      }
      case Report::kDone:
        return Finish(program, *report.mutable_done(), files);
      default:
        return BrokeProtocol(program);
    }
  }
}

}  // namespace snapvm::server
